"""One OpenVINO model in a plain loop, as people write it for hyperfine or for pyperf.

python workload.py hyperfine|pyperf MODEL [pyperf's options]
"""

import sys

import numpy as np
import openvino as ov

HYPERFINE_INFERENCES = 200

use, path = sys.argv[1:3]
compiled = ov.Core().compile_model(path, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
request = compiled.create_infer_request()
values = np.random.default_rng(0).standard_normal(list(compiled.input().shape), np.float32)
request.set_input_tensor(ov.Tensor(values))
if use == "hyperfine":
    for _ in range(HYPERFINE_INFERENCES):
        request.infer()
else:
    import pyperf

    runner = pyperf.Runner(program_args=sys.argv[:3])
    runner.parse_args(sys.argv[3:])
    runner.bench_func("inference", request.infer)
