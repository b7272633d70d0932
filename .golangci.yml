version: "2"
run:
  build-tags: [integration, e2e, sigstore]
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
          files: ["**/pkg/oms/**", "**/pkg/agent/**", "**/pkg/fetcher/**", "**/pkg/internal/agentapi/**", "**/pkg/internal/source/**", "!$test"]
          deny:
            - {pkg: k8s.io, desc: what runs in a model's pod stays free of Kubernetes}
            - {pkg: sigs.k8s.io, desc: what runs in a model's pod stays free of Kubernetes}
        pure:
          files: ["**/decide/**", "**/pkg/internal/server/**", "!$test"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: a decision has no client}
            - {pkg: k8s.io/client-go, desc: a decision has no client}
            - {pkg: net/http, desc: a decision has no client}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/kube, desc: a decision has no client}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/apply, desc: a decision writes nothing}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/agentpoll, desc: a decision reads nothing}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver/observe, desc: a decision reads nothing}
            - {pkg: os, desc: a decision reads nothing}
            - {pkg: context, desc: a decision waits for nothing}
            - {pkg: k8s.io/utils/clock, desc: a decision takes the time as a value}
        modelserver:
          files: ["**/pkg/controller/internal/modelserver/**", "!$test"]
          deny:
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler, desc: no reconciler imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/karmadahub, desc: no reconciler imports another}
        autoscaler:
          files: ["**/pkg/controller/internal/autoscaler/**", "!$test"]
          deny:
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver, desc: no reconciler imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/karmadahub, desc: no reconciler imports another}
        karmadahub:
          files: ["**/pkg/controller/internal/karmadahub/**", "!$test"]
          deny:
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/modelserver, desc: no reconciler imports another}
            - {pkg: github.com/modelkeel/modelkeel/pkg/controller/internal/autoscaler, desc: no reconciler imports another}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only the pure packages may not read the clock.
      - path-except: (/decide/|^pkg/internal/server/)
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
