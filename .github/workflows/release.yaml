# Needs the variables REGISTRY (host and path) and REGISTRY_USER, and the secret REGISTRY_TOKEN.
name: Release
on:
  push:
    tags: [v*]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Compare the tag with the chart
        run: |
          grep -Fx "version: ${GITHUB_REF_NAME#v}" Chart.yaml
          grep -Fx "appVersion: \"${GITHUB_REF_NAME#v}\"" Chart.yaml
      - uses: actions/setup-go@v5
        with:
          # The latest patch release, for its security fixes. go.mod names the first.
          go-version: 1.26.x
          check-latest: true
      - uses: mamba-org/setup-micromamba@v2
      - name: Sign in
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
      - run: make verify release
      - name: Attach the archives
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/release/* --verify-tag --generate-notes
