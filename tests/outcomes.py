"""One comparison that holds every kind of outcome."""

from dataclasses import replace

from helpers import judged, record_of

from compare.records.jobs import Model
from compare.records.outputs import OutputError, Outputs, Tally
from compare.records.rule import Acceptance, Rule
from compare.records.samples import Failure, Node

LONG = "encoder/all-MiniLM-L6-v2/onnx/model.onnx[batch_size=1,sequence_length={}]"
NODE = "/encoder/layer.{}/attention/self/value/MatMul"


def outputs(error, precision="f32"):
    found = OutputError(
        "y",
        "target",
        "ref",
        error,
        cosine=1 - error / 2,
        is_examined=True,
        rounding={"error": 0.1} if precision == "quantised" else {},
    )
    return Outputs([found], precision, tally=Tally(1, int(not error), found.cosine))


def with_metric(record, name, ref, target):
    def reading(old, value):
        return replace(old, metrics=old.metrics | {name: value})

    pairs = [
        replace(p, ref=reading(p.ref, ref), target=reading(p.target, target)) for p in record.pairs
    ]
    return replace(record, pairs=pairs)


def nodes(slower_by):
    def node(name, op, us):
        return Node(name, op, f"jit_{op.lower()}", "CPU", sources={name: op}, us=[us] * 4)

    # Their shapes differ, or they would be summed as repeated layers.
    guilty = [
        replace(node(NODE.format(index), "MatMul", 500 + slower_by), shape=f"1x{index}")
        for index in range(10)
    ]
    return [*guilty, node("stem", "Conv", 5000)]


def every_outcome():
    same, model = {"outputs": outputs(0.0)}, Model("model.onnx")
    lenient = dict.fromkeys(
        ("ref", "target"), replace(model, thresholds={"latency": 0.5, "throughput": 0.5})
    )
    failure = Failure("target", "load", "no kernel for Foo")
    records = [
        record_of("slow", 1.4, nodes={"ref": nodes(0), "target": nodes(400)}, **same),
        record_of("fast_and_wrong", 0.308, outputs=outputs(0.5)),
        record_of("rounded", outputs=outputs(0.16, "quantised")),
        with_metric(record_of("fat", **same), "rss", 200, 300),
        with_metric(record_of("small", **same), "rss", 40, 42.9),
        with_metric(record_of("no_quick_calls", **same), "latency_min", 10, 20),
        record_of("lenient", 1.2, models=lenient, **same),
        record_of("known", 1.3, **same),
        record_of("suspect", 1.54, spread=0.03, count=3, **same),
        record_of("noisy", 1.035, spread=0.03, count=12, **same),
        *(replace(record_of(LONG.format(size), **same), id=f"long-{size}") for size in (128, 256)),
        record_of("unchecked", outputs=Outputs([OutputError("y", "target", "ref", 0.01)])),
        record_of(
            "faster",
            0.5,
            models=dict.fromkeys(("ref", "target"), replace(model, check_outputs=False)),
        ),
        record_of("broken", count=0, failures=[failure]),
        record_of("hopeless", count=0, failures=[failure, replace(failure, side="ref")]),
        record_of(
            "mended", count=0, failures=[replace(failure, side="ref", is_caused_by_model=True)]
        ),
        record_of("new", count=0, models={"target": model}),
        record_of("old", count=0, models={"ref": model}),
        record_of("elsewhere", count=0, skipped="requires", lacking=["avx512"]),
    ]
    accepted = Acceptance("known", "latency", reason="a deeper model")
    return judged(*records, rule=Rule(accepted=(accepted,)).for_suite(len(records)))
