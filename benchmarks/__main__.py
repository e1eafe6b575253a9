"""python -m benchmarks [--fresh] [--only KIND...]"""

import argparse
import compileall
import json
import shutil
import sys
import time
from pathlib import Path

import compare
from benchmarks import trials
from benchmarks.common import neighbour

RESULTS = Path(__file__).with_name("results")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure compare-perf beside its peers.")
    parser.add_argument("--fresh", action="store_true", help="drop the trials done so far")
    parser.add_argument("--only", nargs="+", choices=trials.TRIALS, help="these kinds of trial")
    arguments = parser.parse_args()
    kinds = arguments.only or trials.TRIALS
    if "peer" in kinds and not shutil.which("hyperfine"):
        sys.exit("hyperfine is not on PATH; install it, or choose other kinds with --only")
    # The peers are installed with their bytecode, and an editable install has none.
    compileall.compile_dir(Path(compare.__file__).parent, quiet=1)
    RESULTS.mkdir(exist_ok=True)
    log = RESULTS / "trials.jsonl"
    if arguments.fresh:
        log.unlink(missing_ok=True)
    done = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    finished = [each["trial"] for each in done]
    waiting = [t for t in trials.schedule() if t not in finished and t["kind"] in kinds]
    for number, trial in enumerate(waiting, 1):
        print(f"[{number}/{len(waiting)}] {trial}", file=sys.stderr)
        start = time.monotonic()
        with neighbour(trial["busy"]):
            rows = trials.TRIALS[trial["kind"]](**trial["settings"])
        done.append({"trial": trial, "rows": rows, "seconds": time.monotonic() - start})
        with log.open("a") as file:
            file.write(json.dumps(done[-1]) + "\n")

    from benchmarks import figures

    figures.publish(done)


main()
