"""Prints the median milliseconds of ONNX Runtime's calls on one thread, as a user's script would.

python plain_timer.py MODEL INPUTS.npz
"""

import statistics
import sys
import time

import numpy as np
import onnxruntime

TIMED_S = 0.1

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, feed = onnxruntime.InferenceSession(sys.argv[1], options), dict(np.load(sys.argv[2]))
times: list[float] = []
while sum(times) < TIMED_S or len(times) < 5:
    start = time.perf_counter()
    session.run(None, feed)
    times.append(time.perf_counter() - start)
print(1000 * statistics.median(times[2:]))
