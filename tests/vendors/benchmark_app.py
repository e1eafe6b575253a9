"""Stands in for the C++ benchmark_app, and takes its inputs by that one's rules.

INPUTS says of each of the model's inputs whether its shape is open. The journal gets those fed.
"""

import itertools
import json
import os
import re
import sys
from pathlib import Path

INPUTS, words, fed = json.loads(os.environ["INPUTS"]), sys.argv[1:], {}


def fail(message):
    print(f"[ ERROR ] {message}", file=sys.stderr)
    sys.exit(3)


if "-h" in words:
    print("benchmark_app [OPTION]\n    -i  <path>")
    sys.exit()
print("[Step 1/11] Parsing and validating input arguments")
for place in (index for index, word in enumerate(words) if word == "-i"):
    for item in itertools.takewhile(lambda word: word[0] != "-", words[place + 1 :]):
        name, files = item.split(":", 1) if ":" in item else (next(iter(INPUTS)), item)
        if name not in INPUTS or not all(Path(each).is_file() for each in files.split(",")):
            fail(f"Cannot open {files}, or no input is named {name}")
        fed[name] = files
shapes = words[words.index("-data_shape") + 1] if "-data_shape" in words else ""
shaped = {name or next(iter(INPUTS)) for name in re.findall(r",?(.*?)\[.*?\]", shapes)}
for name, is_open in INPUTS.items():
    if is_open != (name in shaped):
        fail(f"Model's input {name} is {'dynamic' if is_open else 'static'}: -data_shape")
with open(os.environ["JOURNAL"], "a") as journal:
    print(json.dumps(sorted(fed)), file=journal)
print("[ INFO ] Count: 500 iterations\n[ INFO ] Latency:\n[ INFO ]    Median: 2.00 ms")
print("[ INFO ] Throughput: 500.00 FPS")
