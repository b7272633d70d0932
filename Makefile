VERSION := $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' Chart.yaml)
ARCH    := $(shell go env GOARCH)
LINUX   := dist/$(ARCH)

# The same flags everywhere, so that all targets but test-unit share one build cache.
export CGO_ENABLED := 0
export GOFLAGS     := $(GOFLAGS) -trimpath
# No test may ask a cloud's metadata address for credentials, as the SDKs of AWS, Google and Azure would.
export AWS_EC2_METADATA_DISABLED := true
export NO_GCE_CHECK              := true
export AZURE_TOKEN_CREDENTIALS   := EnvironmentCredential
LDFLAGS := -s -w -X github.com/modelkeel/modelkeel/pkg/internal/version.Version=$(VERSION)
BUILD   := go build -ldflags '$(LDFLAGS)'
# `make lint` vets the tests. Doing it here too would analyse every dependency again.
TEST    := go test -vet=off
IMAGE   := go run ./hack/image
PROGRAMS := controller,agent,fetcher,router,kubectl-modelkeel
# The tools that tests on real pods start as sources of models, and for their keys. The cluster has no network to install them from.
STORES := seaweedfs fake-gcs azurite registry oras vault

# What a release is built for, and where its files go.
ARCHS   := amd64 arm64
SYSTEMS := linux darwin
RELEASE := dist/release

.NOTPARALLEL:
.PHONY: help build image push release generate verify lint test preflight test-unit test-integration test-install test-e2e test-docs test-groups test-sigstore test-karmada test-images pretrained sandbox-tools sandbox demo bench bench-api bench-pods clean

help: ## List the targets
	@sed -n 's/^\([a-z0-9 -]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "%-18s%s\n", $$1, $$2 }'

build: ## Write bin/controller, bin/agent, bin/fetcher, bin/router and bin/kubectl-modelkeel
	$(BUILD) -o bin/ ./cmd/...
	cp cmd/kubectl-modelkeel/kubectl_complete-modelkeel bin/

image: ## Write the image to dist/modelkeel.tar, without Docker
	GOOS=linux $(BUILD) -o $(LINUX)/ ./cmd/...
	$(IMAGE) -name localhost/modelkeel:$(VERSION) -programs $(PROGRAMS) -tar dist/modelkeel.tar $(LINUX)

push: ## Push the image for amd64 and arm64 to REGISTRY
	@test -n '$(REGISTRY)' || { echo 'say where to: make $(MAKECMDGOALS) REGISTRY=registry.example.com/team' >&2; exit 2; }
	for arch in $(ARCHS); do GOOS=linux GOARCH=$$arch $(BUILD) -o dist/$$arch/ ./cmd/... || exit; done
	$(IMAGE) -name '$(REGISTRY)/modelkeel:$(VERSION)' -programs $(PROGRAMS) -push $(addprefix dist/,$(ARCHS))

release: push ## Push the image and the chart to REGISTRY, and write the plugin's archives to dist/release
	mkdir -p $(RELEASE) && rm -f $(RELEASE)/modelkeel-*.tgz $(RELEASE)/kubectl-modelkeel_*.tar.gz
	for os in $(SYSTEMS); do for arch in $(ARCHS); do \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o dist/plugin/ ./cmd/kubectl-modelkeel && cp LICENSE cmd/kubectl-modelkeel/kubectl_complete-modelkeel dist/plugin/ && \
		tar -czf $(RELEASE)/kubectl-modelkeel_$(VERSION)_$${os}_$$arch.tar.gz -C dist/plugin kubectl-modelkeel kubectl_complete-modelkeel LICENSE || exit; \
	done; done
	hack/krew-manifest $(VERSION) $(RELEASE) >$(RELEASE)/modelkeel.yaml
	hack/publish-chart '$(REGISTRY)' $(RELEASE) $(HELM_FLAGS)
	cd $(RELEASE) && shasum -a 256 *gz >checksums.txt

DEEPCOPY := go tool -modfile=hack/tools.mod controller-gen object output:stdout
DEFAULTS := { echo '\# The defaults of values.yaml, written by `make generate`. templates/_defaults.tpl says why.'; cat values.yaml; }
VALUES   := tools=$$(hack/tools helm-docs) && "$$tools/helm-docs" --chart-to-generate . --template-files hack/values.md.gotmpl --sort-values-order file --log-level error --dry-run
# Writes each generated file to dist/generated, and then runs a command that takes its real name.
define generated
	$(DEEPCOPY) paths=./pkg/apis/... >dist/generated && $1 pkg/apis/v1alpha1/zz_generated.deepcopy.go
	$(DEEPCOPY) paths=./pkg/internal/karmada >dist/generated && $1 pkg/internal/karmada/zz_generated.deepcopy.go
	go run ./hack/podschema >dist/generated && $1 charts/schemas/templates/_kubernetes.gen.tpl
	$(DEFAULTS) >dist/generated && $1 files/defaults.yaml
	$(VALUES) >dist/generated && $1 docs/reference/values.md
endef

generate: ## Rewrite the generated Go code, schema, defaults and reference of values
	@mkdir -p dist
	$(call generated,cp dist/generated)

verify: ## Fail if a generated file is out of date
	@mkdir -p dist
	$(call generated,diff -u dist/generated)

# A cache that clones share would report paths in another clone, which no exclusion matches.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/dist/lint-cache
lint: ## Lint the Go code, the chart and the workflows
	tools=$$(hack/tools lint) && "$$tools/golangci-lint" run
	hack/ct lint
	tools=$$(hack/tools actionlint) && "$$tools/actionlint" .github/workflows/* && \
		awk '/^# A GitHub workflow/ { shown = 1 } /^```/ { shown = 0 } shown' docs/guides/signing-in-ci.md | "$$tools/actionlint" -

test: preflight test-unit test-integration test-install test-e2e test-docs ## Run the tests, except those of groups, Karmada and Sigstore

preflight:
	@hack/preflight

# The race detector needs cgo, and so a C compiler. It would only slow down the chart's tests, and the simulations, whose code has no goroutine.
SIMULATIONS := ./pkg/agent/internal/balance ./pkg/controller/internal/modelserver/decide/canary
test-unit: ## Run the tests that need no cluster
	gcc=$$(hack/tools gcc) && PATH="$$PATH:$$gcc" CGO_ENABLED=1 $(TEST) -race $$(go list ./pkg/... ./hack/... | grep -vxF "$$(go list $(SIMULATIONS))")
	$(TEST) $(SIMULATIONS) ./tests/chart/...

# `-p 1` runs one package at a time. It would also compile on one core, so `go list` compiles the packages first.
INTEGRATION := -tags integration ./pkg/controller/internal/modelserver/apply ./tests/integration ./tests/hub ./tests/sources ./tests/release
test-integration: ## Run the controller and Helm against a real API server
	hack/released >/dev/null
	go list -test -export $(INTEGRATION) >/dev/null
	$(TEST) -count=1 -timeout 15m -parallel 8 -p 1 $(INTEGRATION) -run '$(RUN)'

test-install: test-images ## Install the chart with each of ci/*-values.yaml, and run `helm test`
	hack/ct install

# The kubelet writes its Events one by one. With more tests at once on two slow cores, it falls minutes behind.
test-e2e: test-images pretrained dist/gateway-api dist/inference-extension ## Run the tests on real pods
	hack/released images >/dev/null
	for tool in $(STORES); do hack/tools $$tool >/dev/null || exit; done
	GOOS=linux $(TEST) -tags e2e -c -o $(LINUX)/e2e.test ./tests/e2e
	llama=$$(hack/tools llama) && ollama=$$(hack/tools ollama) && helm=$$(hack/tools helm) && traefik=$$(hack/tools traefik) && \
		tests/cluster/cluster with $(LINUX)/e2e.test -test.v -test.timeout 35m \
		-test.parallel 6 -test.run '$(RUN)' -llama "$$llama" -ollama "$$ollama" -helm "$$helm/helm" -traefik "$$traefik/traefik" -plugin $(LINUX)/kubectl-modelkeel

test-docs: sandbox-tools pretrained ## Run the commands of the tutorial and the guides, as they are printed
	GOOS=linux $(TEST) -tags e2e -c -o $(LINUX)/docs.test ./tests/docs
	tests/cluster/cluster with $(LINUX)/docs.test -test.v -test.timeout 10m -test.parallel 5 -test.run '$(RUN)'

test-groups: test-images pretrained dist/lws.tar ## Run groups of pods on a real LeaderWorkerSet and two nodes, one of them with PyTorch
	GOOS=linux $(TEST) -tags e2e -c -o $(LINUX)/groups.test ./tests/groups
	torch=$$(hack/tools torch) && helm=$$(hack/tools helm) && tests/cluster/cluster with $(LINUX)/groups.test -test.v -test.timeout 20m -test.parallel 4 \
		-test.run '$(RUN)' -test.bench '$(or $(RUN),.)' -test.benchtime 1x -torch "$$torch" -helm "$$helm/helm" -plugin $(LINUX)/kubectl-modelkeel

test-sigstore: test-images ## Sign without a key at a real Fulcio, Rekor and timestamp server, and serve the result
	for tool in fulcio rekor timestamp-server python; do hack/tools $$tool >/dev/null || exit; done
	$(TEST) -count=1 -tags integration,sigstore ./pkg/cli/internal/keyless
	$(TEST) -count=1 -tags integration,sigstore ./tests/sources -run Keyless $(SIGSTORE_FLAGS)
	GOOS=linux $(TEST) -tags e2e,sigstore -c -o $(LINUX)/sigstore.test ./tests/e2e
	tests/cluster/cluster with $(LINUX)/sigstore.test -test.v -test.timeout 10m -test.run KeylessFromARealSigstore -plugin $(LINUX)/kubectl-modelkeel

test-karmada: ## Run the tests and the benchmark on real Karmada, from the folder KARMADA_HOME
	@tests/cluster/karmada check
	$(MAKE) test-images dist/lws.tar
	hack/released images >/dev/null
	$(TEST) -tags e2e -c -o $(LINUX)/karmada.test ./tests/karmada
	helm=$$(hack/tools helm) && tests/cluster/karmada with $(LINUX)/karmada.test -test.v -test.timeout 30m -test.parallel 4 \
		-test.run '$(RUN)' -test.bench '$(or $(RUN),.)' -test.benchtime 1x -helm "$$helm/helm" -plugin $(LINUX)/kubectl-modelkeel $(KARMADA_FLAGS)

# The Gateway API's CRDs. They are copied, since a node of kind cannot see Go's module cache.
dist/gateway-api: hack/gateway-api.mod
	go mod download -modfile=$< sigs.k8s.io/gateway-api
	rm -rf $@ $@.partial && mkdir -p $@.partial
	module=$$(go list -modfile=$< -m -f '{{.Dir}}' sigs.k8s.io/gateway-api) && cp "$${module:?}"/config/crd/standard/*.yaml $@.partial
	mv $@.partial $@

dist/inference-extension: hack/inference-extension.mod
	go mod download -modfile=$< sigs.k8s.io/gateway-api-inference-extension
	module=$$(go list -modfile=$< -m -f '{{.Dir}}' sigs.k8s.io/gateway-api-inference-extension) && \
		mkdir -p $@ && install -m 644 "$${module:?}"/config/crd/bases/inference.networking.k8s.io_inferencepools.yaml $@ && touch $@

# LeaderWorkerSet's image, and its chart beside it.
dist/lws.tar: hack/lws.mod
	tools=$$(GOOS=linux hack/tools lws) && mkdir -p $(LINUX) && cp "$$tools/lws" $(LINUX)/
	module=$$(go list -modfile=$< -m -f '{{.Dir}}' sigs.k8s.io/lws) && rm -rf dist/lws && cp -R "$${module:?}/charts/lws" dist/lws && chmod -R u+w dist/lws
	$(IMAGE) -name localhost/lws:test -programs lws -tar $@ $(LINUX)

test-images: image
	GOOS=linux $(BUILD) -o $(LINUX)/ ./tests/standin ./tests/pause
	$(IMAGE) -name localhost/modelkeel:next -programs controller,agent,fetcher,router -tar dist/modelkeel-next.tar $(LINUX)
	$(IMAGE) -name localhost/standin:test -programs standin -tar dist/standin.tar $(LINUX)
	$(IMAGE) -name localhost/standin:pause -programs pause -tar dist/pause.tar $(LINUX)

# Exit code 3 says that a download has failed. The tests on the model are then skipped, which CI must not allow.
pretrained: ## Download the pretrained model of the tests and the tutorial, and llama.cpp
	@[ "$$(uname)" = Linux ] || { echo 'going on without the pretrained model, which is served only on Linux' >&2; exit; }; \
	for tool in llama python smollm; do \
		hack/tools $$tool >/dev/null && continue; \
		[ $$? = 3 ] && [ "$$CI" != true ] || exit; \
		echo 'going on without the pretrained model' >&2; break; \
	done

# What hack/sandbox puts on the PATH. It runs on the node, so these are for Linux.
sandbox-tools: test-images
	GOOS=linux $(BUILD) -o dist/sandbox/ ./cmd/kubectl-modelkeel ./hack/registry
	for tool in helm oras; do tools=$$(GOOS=linux hack/tools $$tool) && cp "$$tools/$$tool" dist/sandbox/ || exit; done

sandbox demo: ## Open a shell on a throwaway cluster for the tutorial; or watch a demo there
	@tests/cluster/cluster driver >/dev/null
	@echo 'building (a few minutes the first time)' && $(MAKE) --silent sandbox-tools $(if $(filter sandbox,$@),pretrained)
	@tests/cluster/cluster with hack/sandbox $(if $(filter demo,$@),'$(CURDIR)/hack/demo')

bench: ## Measure the controller and the agent, each figure beside a baseline
	@$(MAKE) --keep-going bench-api bench-pods

bench-api:
	$(TEST) -tags integration -count=1 -timeout 30m ./tests/integration -run '^$$' -bench '$(or $(RUN),.)' -benchtime 1x

bench-pods: test-images
	for tool in $(STORES) hf s5cmd rclone traefik haproxy; do hack/tools $$tool >/dev/null || exit; done
	GOOS=linux $(TEST) -tags e2e -c -o $(LINUX)/bench.test ./tests/bench
	tests/cluster/cluster with $(LINUX)/bench.test -test.bench '$(or $(RUN),.)' -test.benchtime 1x -test.timeout 90m -plugin $(LINUX)/kubectl-modelkeel $(BENCH_FLAGS)

clean: ## Remove what was built
	rm -rf bin dist
