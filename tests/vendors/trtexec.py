"""Stands in for trtexec, and takes its arguments by the rules of the release in RELEASE.

It adds up a latency from what that release would time, and from the luck of the engine.
"""

import json
import os
import sys
from pathlib import Path

RELEASE = tuple(map(int, os.environ["RELEASE"].split(".")))
VERSION = ("v{}{}00" if RELEASE < (10,) else "v{}{:02}00").format(*RELEASE)
KNOWN = {"onnx", "saveEngine", "loadEngine", "device", "shapes", "warmUp", "duration", "iterations"}
KNOWN |= {"percentile", "streams", "loadInputs", "exportProfile", "separateProfileRun", "noTF32"}
KNOWN |= {"noDataTransfers", "useCudaGraph", "useSpinWait", "help"}
KNOWN |= {"infStreams"} if RELEASE >= (8, 6) else set()
KNOWN |= {"bf16"} if (9,) <= RELEASE < (11,) else set()
KNOWN |= {"fp16"} if RELEASE < (11,) else {"includeDataTransfers", "noCudaGraph", "noSpinWait"}


def fail(message):
    sys.exit(f"[E] {message}\n&&&& FAILED TensorRT.trtexec [TensorRT {VERSION}] # trtexec")


def name_and_value(item):
    parts = item.split("'")
    if RELEASE < (8, 5) or len(parts) == 1:
        return item.rpartition(":")[::2]
    return (parts[1], parts[2][1:]) if len(parts) == 3 else fail("invalid number of 's")


given = dict(word.removeprefix("--").partition("=")[::2] for word in sys.argv[1:])
with open(os.environ["JOURNAL"], "a") as journal:
    print(json.dumps(sys.argv[1:]), file=journal)
if "help" in given:  # it does not give its version
    print("\n".join(f"  --{name}" for name in sorted(KNOWN)))
    sys.exit()
for name in given.keys() - KNOWN:
    fail(f"Unknown option: --{name}")
for name, path in map(name_and_value, filter(None, given.get("loadInputs", "").split(","))):
    if name not in os.environ.get("INPUTS", "x").split() or not Path(path).is_file():
        fail(f"Cannot find input tensor with name {name}, or its file {path}")
if "saveEngine" in given:
    built = Path(os.environ["JOURNAL"]).read_text().count("--saveEngine") - 1
    luck = json.loads(os.environ.get("LUCK", "[1]"))
    Path(given["saveEngine"]).write_text(str(luck[built % len(luck)]))
if "exportProfile" in given:
    layer = {"name": "conv + relu", "timeMs": 9, "averageMs": 1.5}
    Path(given["exportProfile"]).write_text(f'[{{"count": 6}}\n,{json.dumps(layer)}]')
if RELEASE < (11,):
    on = "noDataTransfers" not in given, "useCudaGraph" in given, "useSpinWait" in given
else:
    on = "includeDataTransfers" in given, "noCudaGraph" not in given, "noSpinWait" not in given
engine = Path(given.get("saveEngine") or given["loadEngine"])
ms = float(engine.read_text()) * (2 + on[0] - 0.5 * on[1] - 0.25 * on[2])
print(f"&&&& RUNNING TensorRT.trtexec [TensorRT {VERSION}] # trtexec", *sys.argv[1:])
for label, is_on in zip(("Data transfers", "CUDA Graph", "Spin-wait"), on, strict=True):
    print(f"[I] {label}: {'Enabled' if is_on else 'Disabled'}")
print(f"[I] === Performance summary ===\n[I] Throughput: {1000 / ms} qps")
print(f"[I] Latency: min = {ms} ms, max = {ms} ms, mean = {ms} ms, median = {ms} ms")
print("[I] Total GPU Compute Time: 0.9 s")
print(f"&&&& PASSED TensorRT.trtexec [TensorRT {VERSION}] # trtexec", *sys.argv[1:])
