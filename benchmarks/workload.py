"""One model in a plain loop, as people write it for hyperfine, for pyperf, or by hand.

python workload.py hyperfine|pyperf|steady RUNTIME MODEL [pyperf's options]
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

HYPERFINE_INFERENCES = 200
STEADY_S = 0.5


def load(runtime: str, path: str) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    if runtime == "openvino":
        import openvino as ov

        compiled = ov.Core().compile_model(path, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        request = compiled.create_infer_request()
        values = rng.standard_normal(list(compiled.input().shape), np.float32)
        request.set_input_tensor(ov.Tensor(values))
        return request.infer
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    feed = {x.name: rng.standard_normal(x.shape, np.float32) for x in session.get_inputs()}
    return lambda: session.run(None, feed)


def steady_ms(infer: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < STEADY_S:
        start = time.perf_counter()
        infer()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:])


if __name__ == "__main__":
    use, runtime, path = sys.argv[1:4]
    infer = load(runtime, path)
    if use == "steady":
        print(steady_ms(infer))
    elif use == "hyperfine":
        for _ in range(HYPERFINE_INFERENCES):
            infer()
    else:
        import pyperf

        runner = pyperf.Runner(program_args=sys.argv[:4])
        runner.parse_args(sys.argv[4:])
        runner.bench_func("inference", infer)
