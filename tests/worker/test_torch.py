import warnings

import pytest

import compare
from compare.worker import adapter, messages

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

TORCH = {"runtime": "torch", "threads": 1}


class Chain(torch.nn.Module):
    def __init__(self, links):
        super().__init__()
        self.links, self.weights = links, torch.nn.Parameter(torch.eye(128))

    def forward(self, x):
        for _ in range(self.links):
            x = x @ self.weights
        return x


def example():
    return torch.randn(128, 128, generator=torch.Generator().manual_seed(0))


def exported(links, **keys):
    torch.export.save(torch.export.export(Chain(links), (example(),)), f"{links}.pt2")
    return TORCH | keys | {"models": [{"name": "chain", "path": f"{links}.pt2"}]}


@pytest.mark.parametrize("compiled", [False, True])
def test_a_slowdown_is_found_with_its_operators(compiled):
    ref, target = (exported(links, options={"compile": compiled}) for links in (5, 30))
    (model,) = compare.run(ref, target, gate="latency,outputs", max_pairs=24).models
    assert (model["verdict"], model["outputs"]["verdict"]) == ("regressed", "match")
    assert sum(node["cause"] == "new" for node in model["nodes"]) == 25
    assert ("compile" in model["metrics"]) == compiled


def test_torchscript_needs_its_shapes():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in "ab":
            torch.jit.save(torch.jit.trace(Chain(2), example()), f"{name}.pt")
    models = ["a.pt", {"path": "b.pt", "shapes": {"x": [4, 128]}}]
    failed, shaped = compare.run(TORCH, TORCH, models, max_pairs=1, nodes="all").models
    assert "give it under `shapes`" in failed["error"]["message"]
    assert (shaped["outputs"]["verdict"], len(shaped["nodes"])) == ("match", 2)


def test_an_exported_programs_own_devices_are_moved():
    """`meta` stands for a GPU. Moving the module alone leaves the `ones` on the CPU."""

    class Shifted(Chain):
        def forward(self, x):
            return super().forward(x) + torch.ones(128, device=x.device)

    torch.export.save(torch.export.export(Shifted(1), (example(),)), "m.pt2")
    runtime = adapter.create("torch", messages.Setup("latency", "meta", 1, None, None, None, {}))
    runtime.open()
    runtime.load(messages.Load("m.pt2", "."))
    assert runtime.module(example().to("meta")).device.type == "meta"
    assert runtime.inputs()[0]["dtype"] == "float32"


def test_the_chosen_gpu_is_waited_for_and_f32_is_not_tf32(monkeypatch):
    from compare.worker.runtime_torch import _waiter

    waited = []
    monkeypatch.setattr(torch.cuda, "synchronize", waited.append)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    _waiter(torch.device("cuda:1"))()
    assert waited == [torch.device("cuda:1")]
    for precision, bits, is_rounded in ((None, 19, True), ("f32", 32, False)):
        setup = messages.Setup("latency", "cuda:1", 1, None, None, precision, {})
        runtime = adapter.create("torch", setup)
        runtime.open()
        assert (runtime.traits().bits, torch.backends.cudnn.allow_tf32) == (bits, is_rounded)
