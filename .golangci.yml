version: "2"
run:
  build-tags: [integration, e2e]
  timeout: 15m
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - gocyclo
    - gosec
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    gocyclo:
      min-complexity: 20
    gosec:
      # Reading the files that a user names is the product, and signatures and public keys are public.
      excludes: [G301, G302, G304, G306, G703]
    testifylint:
      # A table reports every row that fails, not only the first.
      disable: [require-error]
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^time\.Sleep$
          msg: wait on a condition
        - pattern: ^(time|metav1)\.(Now|Since|Until)$
          msg: a decision takes the time as a value
    depguard:
      rules:
        api:
          files: ["**/pkg/apis/**"]
          deny:
            - {pkg: github.com/modelkeel/modelkeel, desc: the API types import nothing of ours}
        no-kubernetes:
          files: ["**/pkg/oms/**", "**/pkg/agent/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: this package stays free of Kubernetes}
            - {pkg: sigs.k8s.io, desc: this package stays free of Kubernetes}
        pure:
          files: ["**/pkg/internal/render/**", "**/pkg/internal/revision/**", "**/pkg/internal/rollout/**", "**/pkg/internal/diagnose/**",
            "**/pkg/internal/refdata/**", "**/pkg/internal/addon/**", "**/pkg/internal/scaling/**", "**/pkg/internal/cause/**",
            "**/pkg/internal/manifest/**", "**/pkg/internal/podstate/**", "**/pkg/internal/modelvolume/**", "**/pkg/internal/rollup/**",
            "**/pkg/internal/karmada/**", "**/pkg/internal/record/**", "!$test"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: a decision has no client}
            - {pkg: k8s.io/client-go, desc: a decision has no client}
            - {pkg: net/http, desc: a decision has no client}
            - {pkg: context, desc: a decision waits for nothing}
            - {pkg: k8s.io/utils/clock, desc: a decision takes the time as a value}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/apply, desc: a decision writes nothing}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/observe, desc: a decision reads nothing}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/render, desc: only refdata and revision are imported by other decisions}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/rollout, desc: only refdata and revision are imported by other decisions}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/addon, desc: only refdata and revision are imported by other decisions}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/diagnose, desc: only refdata and revision are imported by other decisions}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/rollup, desc: only refdata and revision are imported by other decisions}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/scaling, desc: only refdata and revision are imported by other decisions}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only the pure packages may not read the clock.
      - path-except: ^pkg/internal/(render|revision|rollout|diagnose|refdata|addon|scaling|cause|manifest|podstate|modelvolume|rollup|karmada|record)/
        text: takes the time as a value
        linters: [forbidigo]
      - path: _test\.go
        text: takes the time as a value
      # Tests make insecure files and run programs on purpose.
      - path: (_test\.go|^tests/|^internal/test/)
        linters: [gosec]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/modelkeel/modelkeel]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
