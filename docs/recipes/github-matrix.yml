# A campaign in eight shards. Copy it to .github/workflows/. See docs/campaigns.md.
name: Doorbell campaign

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

env:
  # Name a version: merge refuses shards if a new one comes out while they run.
  DOORBELL: github.com/doorbell/doorbell/cmd/doorbell@latest
  SEEDS: 4000000

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      # For a --spec, --driver or --workload of your own.
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install "$DOORBELL"
      - name: Run the shard, and leave the verdict to the merge
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          # Each night has seeds of its own.
          doorbell run --seed "$((GITHUB_RUN_NUMBER * SEEDS))" --seeds "$SEEDS" \
            --shard "$SHARD/$SHARDS" --json >"shard-$SHARD.json" || test -s "shard-$SHARD.json"
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          overwrite: true

  merge:
    needs: shard
    # A shard that is missing is named by the merge.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: go install "$DOORBELL"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: doorbell merge --junit doorbell-out/junit.xml --html doorbell-out/report.html shard-*.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: doorbell-out
          overwrite: true
