# A large suite in four shards, and one report of them all.
name: Nightly performance
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  COMPARE_PERF: git+https://github.com/YOUR-ORG/compare-perf # where you keep compare-perf

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
      - uses: YOUR-ORG/compare-perf@main
        continue-on-error: true # the merged report decides, and fails if a shard is missing
        with:
          ref: perf/release.yaml
          target: perf/nightly.yaml
          args: --shard ${{ matrix.shard }}/4
          artifact: shard-${{ matrix.shard }}

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - run: pip install "$COMPARE_PERF"
      - run: compare-perf report shards/* --accept perf/accept.yaml -o nightly
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: nightly
          path: nightly
