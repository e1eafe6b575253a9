"""Stands in for onnxruntime_perf_test: it takes its inputs by that one's rules, and runs them."""

import getopt
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

options, (model,) = getopt.getopt(sys.argv[1:], "IS:e:c:x:m:r:t:p:f:i:o:")
given, sizes = dict(options), {}
for item in (item for flag, value in options if flag == "-f" for item in value.split()):
    name, _, size = item.partition(":")
    if not size.isdecimal() or int(size) < 1:
        sys.exit("failed to parse command line arguments")
    sizes[name] = int(size)
settings = onnxruntime.SessionOptions()
settings.enable_profiling, settings.profile_file_prefix = "-p" in given, given.get("-p", "")
session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
if "-I" in given:
    feed = {
        each.name: np.ones([d if isinstance(d, int) else sizes.get(d, 1) for d in each.shape], "f")
        for each in session.get_inputs()
    }
else:
    tensors = map(onnx.load_tensor, Path(model).parent.glob("*/input_*.pb"))
    feed = {each.name: onnx.numpy_helper.to_array(each) for each in tensors}
for _ in range(3):
    session.run(None, feed)
session.end_profiling()
with open(os.environ["JOURNAL"], "a") as journal:
    print(json.dumps([given, {name: each.shape for name, each in feed.items()}]), file=journal)
print("Session creation time cost: 0.05 s\nTotal inference requests: 500")
print("Average inference time cost: 2 ms\nTotal inference run time: 1 s")
print("Peak working set size: 52428800 bytes\nP50 Latency: 0.002 s\nP999 Latency: 0.003 s")
