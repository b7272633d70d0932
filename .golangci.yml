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
          files: ["**/pkg/internal/render/**", "**/pkg/internal/rollout/**", "**/pkg/internal/diagnose/**",
            "**/pkg/internal/refdata/**", "**/pkg/internal/addon/**", "**/pkg/internal/scaling/**", "!$test"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: a decision has no client}
            - {pkg: k8s.io/client-go, desc: a decision has no client}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/render, desc: no decision imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/rollout, desc: no decision imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/refdata, desc: no decision imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/addon, desc: no decision imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/diagnose, desc: no decision imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/internal/scaling, desc: no decision imports another}
  exclusions:
    presets: [std-error-handling]
    rules:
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
