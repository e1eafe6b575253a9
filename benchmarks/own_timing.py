"""own_timing.py RUNTIME FOLDER. Prints the ms a later token takes, as that runtime's users time it.

It runs in the environment that exported the model, at 128 tokens and 32 new ones.
"""

import statistics
import sys
import time

import numpy as np

PROMPT, NEW, RUNS = np.random.default_rng(0).integers(3000, 40_000, (1, 128)), 32, 3


def optimum(model_class, folder):
    """As optimum-benchmark does: the gaps between calls of a logits processor."""
    import torch

    model, tokens, times = model_class.from_pretrained(folder), torch.from_numpy(PROMPT), []

    def note(_, scores):
        times.append(time.perf_counter())
        return scores

    lengths = {"min_new_tokens": NEW, "max_new_tokens": NEW}
    while True:
        times.clear()
        model.generate(tokens, attention_mask=tokens * 0 + 1, logits_processor=[note], **lengths)
        yield 1000 * statistics.fmean(np.diff(times))


def onnxruntime(folder):
    from optimum.onnxruntime import ORTModelForCausalLM

    return optimum(ORTModelForCausalLM, folder)


def openvino(folder):
    from optimum.intel import OVModelForCausalLM

    return optimum(OVModelForCausalLM, folder)


def onnxruntime_genai(folder):
    """As its model_benchmark does: the later calls of generate_next_token."""
    import onnxruntime_genai as og

    model, length = og.Model(folder), PROMPT.size + NEW
    while True:
        params = og.GeneratorParams(model)
        params.set_search_options(max_length=length, min_length=length)
        generator = og.Generator(model, params)
        generator.append_tokens(PROMPT[0].astype(np.int32))
        generator.generate_next_token()
        start = time.perf_counter()
        for _ in range(NEW - 1):
            generator.generate_next_token()
        yield 1000 * (time.perf_counter() - start) / (NEW - 1)


def openvino_genai(folder):
    """The pipeline's own figure, which llm_bench prints."""
    import openvino as ov
    import openvino_genai as genai

    pipeline = genai.LLMPipeline(folder, "CPU")
    while True:
        found = pipeline.generate(ov.Tensor(PROMPT), max_new_tokens=NEW, ignore_eos=True)
        yield found.perf_metrics.get_tpot().mean


if __name__ == "__main__":
    runs = globals()[sys.argv[1].replace("-", "_")](sys.argv[2])
    next(runs)  # the warm-up
    print(statistics.median(next(runs) for _ in range(RUNS)))
