#!/usr/bin/env bash
# nightly.sh RUNS REF TARGET [OPTION...], from cron, in the checkout that TARGET was built from.
# Keeps a folder per commit under RUNS. Run again, it goes on where it was stopped.
set -euo pipefail

runs=${1:?the folder of runs} ref=${2:?the ref} target=${3:?the target}
shift 3
commit=$(git rev-parse --short=12 HEAD)

exec compare-perf --ref "$ref" --target "$target" --set "target.revision=$commit" \
  --output-dir "$runs/$commit" --resume "$@"
