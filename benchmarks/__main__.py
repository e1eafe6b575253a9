"""python -m benchmarks [--quick | --operations] [--fresh] [--only KIND...]"""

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
    parser.add_argument("--quick", action="store_true", help="a five-minute subset, to tune with")
    parser.add_argument("--operations", action="store_true", help="kills, scale, bisect, history")
    parser.add_argument("--fresh", action="store_true", help="drop the trials done so far")
    parser.add_argument("--only", nargs="+", choices=trials.TRIALS, help="these kinds of trial")
    arguments = parser.parse_args()
    kinds = arguments.only or trials.TRIALS
    needs_peers = not (arguments.quick or arguments.operations) and "peer" in kinds
    if needs_peers and not shutil.which("hyperfine"):
        sys.exit("hyperfine is not on PATH; install it, or give --quick")
    # The peers are installed with their bytecode, and an editable install has none.
    compileall.compile_dir(Path(compare.__file__).parent, quiet=1)
    RESULTS.mkdir(exist_ok=True)
    name = "operations" if arguments.operations else "quick" if arguments.quick else "full"
    log = RESULTS / f"{name}.jsonl"
    schedule = trials.operations() if arguments.operations else trials.schedule(arguments.quick)
    if arguments.quick or arguments.fresh:
        log.unlink(missing_ok=True)
    done = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    finished = [each["trial"] for each in done]
    waiting = [trial for trial in schedule if trial not in finished and trial["kind"] in kinds]
    for number, trial in enumerate(waiting, 1):
        print(f"[{number}/{len(waiting)}] {trial}", file=sys.stderr)
        start = time.monotonic()
        with neighbour(trial["busy"]):
            rows = trials.TRIALS[trial["kind"]](**trial["settings"])
        done.append({"trial": trial, "rows": rows, "seconds": time.monotonic() - start})
        with log.open("a") as file:
            file.write(json.dumps(done[-1]) + "\n")

    from benchmarks import figures

    figures.publish(done, name)


main()
