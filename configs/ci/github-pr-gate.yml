# Fails a pull request that makes a model slower, by a changed model file or a changed pin.
# The repository holds perf/build.yaml, the models that it lists, and perf/accept.yaml.
name: Performance
on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          lfs: true

      # What is checked out is the merge commit, whose first parent is the base.
      - name: Check out the base beside it
        run: git worktree add --detach ../base HEAD^1

      - uses: YOUR-ORG/compare-perf@main # where you keep compare-perf
        with:
          ref: ../base/perf/build.yaml
          target: perf/build.yaml
          accept: perf/accept.yaml
          args: --max-time 300 --set ref.name=base --set target.name=pull-request
