"""Runs each request in a folder once, as a user's own script would, and prints its memory.

python plain_loop.py RUNTIME MODEL FOLDER
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

runtime, model, folder = sys.argv[1:]
if runtime == "openvino":
    sys.modules["openvino.tools.ovc"] = None  # as the worker does: it is no part of the runtime
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    infer = compiled.create_infer_request().infer
else:
    import onnxruntime

    session = onnxruntime.InferenceSession(model)

    def infer(feed):
        return session.run(None, feed)


for path in sorted(Path(folder).iterdir()):
    infer(dict(np.load(path)))
status = re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text())
mib = {name: int(kib) / 1024 for name, kib in status}
print(json.dumps({"peak_mib": mib["VmHWM"], "own_mib": mib["VmHWM"] - mib["RssFile"]}))
