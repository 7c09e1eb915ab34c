# Gates a driver at every change. Copy it to .github/workflows/. See docs/gate.md.
name: Doorbell gate

on:
  push:
  pull_request:

permissions:
  contents: read

env:
  # Name a version: a baseline must come from the same one, or from the release before it.
  DOORBELL: github.com/doorbell/doorbell/cmd/doorbell@latest
  # A Go package folder, a .wasm file or a static executable.
  DRIVER: ./driver
  # Used if it exists. To make it: doorbell gate ./driver --save gate-baseline.json
  BASELINE: gate-baseline.json

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install "$DOORBELL"
      - name: Gate the driver
        run: |
          flags=(--save doorbell-out/result.json --junit doorbell-out/junit.xml --markdown "$GITHUB_STEP_SUMMARY")
          if [ -f "$BASELINE" ]; then
            flags+=(--baseline "$BASELINE")
          fi
          doorbell gate "${flags[@]}" -- "$DRIVER"
      - name: Keep the result, and the scenario of each failure
        uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: doorbell-gate
          path: doorbell-out
          overwrite: true
