name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets: [lint verify, test-unit test-integration, test-install test-e2e test-docs, test-sigstore]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # The compatibility tests build the released commits.
      - uses: actions/setup-go@v5
        with:
          # The latest patch release, for its security fixes. go.mod names the first.
          go-version: 1.26.x
          check-latest: true
      - uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.targets }}
