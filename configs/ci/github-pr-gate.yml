# Fails a pull request that makes a model slower, by changed code, a changed model or a changed pin.
# The repository holds perf/build.sh, which builds a checkout; perf/build.yaml, which runs what it
# built; and perf/accept.yaml. Where there is nothing to compile, use `build-cmd: "true"`.
name: Performance
on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          lfs: true

      # What is checked out is the merge commit, whose first parent is the base.
      - uses: YOUR-ORG/compare-perf@main # where you keep compare-perf
        with:
          ref: HEAD^1
          target: HEAD
          build-cmd: sh perf/build.sh
          config: perf/build.yaml
          accept: perf/accept.yaml
          args: --max-time 300 --set ref.name=base --set target.name=pull-request
