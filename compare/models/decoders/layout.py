"""Works out a decoder's inputs and cache from its graph and configs, or refuses the decoder."""

import re
from collections.abc import Collection, Sequence

from compare.errors import Error
from compare.models.decoders.folders import Facts, facts_of
from compare.models.graphs import read_graph
from compare.records.graphs import Dim, Graph, InputSpec
from compare.worker.messages import Cached, Decoding

# The usual names of the inputs of one step. genai_config.json may rename them.
FED = (
    *("input_ids", "attention_mask", "position_ids"),
    *("use_cache_branch", "beam_idx", "num_logits_to_keep"),
)
STATE_NAME = re.compile("conv|recurrent|ssm|state", re.IGNORECASE)
LENGTH_NAME = re.compile("past|seq|length", re.IGNORECASE)
AS_A_FUNCTION = "to time both halves, write the loop as a function, and give it as FILE.py:FUNCTION"
EXPORT_AGAIN = "export it with --task text-generation-with-past"


def looks_like_a_decoder(inputs: Collection[str]) -> bool:
    return "input_ids" in inputs and any(n == "beam_idx" or n.startswith("past") for n in inputs)


def needs_an_encoder(inputs: Collection[str]) -> bool:
    return any(re.search(r"^encoder_|\.encoder\.|_cross_", name) for name in inputs)


def layout_of(path: str) -> Decoding:
    graph, facts = _graph_of(path), facts_of(path)
    specs = {spec.name: spec for spec in graph.inputs}
    if needs_an_encoder(specs):
        raise Error(f"is half of an encoder-decoder, and cannot generate alone; {AS_A_FUNCTION}")
    names = {key: name for key in FED if (name := facts.names.get(key, key)) in specs}
    if "input_ids" not in names:
        raise Error(
            f"is no decoder that takes tokens: it has no input_ids, only {_listed(specs)}; "
            "remove `generate`"
        )
    outputs = [spec.name for spec in graph.outputs]
    rest = [spec for spec in graph.inputs if spec.name not in names.values()]
    presents = {spec.name: _present_of(spec.name, outputs, facts) for spec in rest}
    if not any(presents.values()) and not any(node.op == "ReadValue" for node in graph.nodes):
        raise Error(f"keeps no cache of keys and values; if it is a decoder, {EXPORT_AGAIN}")
    if unknown := [name for name, present in presents.items() if not present]:
        raise Error(
            f"has inputs that are neither a cache that it returns nor among {', '.join(FED)}: "
            f"{_listed(unknown)}; time one call of it with `inputs`, in place of `generate`"
        )
    if isinstance((specs[names["input_ids"]].shape or [None])[-1], int):
        raise Error(f"takes a fixed number of tokens, and so no prompt; {EXPORT_AGAIN}")
    logits = facts.names.get("logits", "logits")
    if logits not in outputs:
        raise Error(f"has no output named {logits}, only {_listed(outputs)}; {EXPORT_AGAIN}")
    positions = (specs[names["position_ids"]].shape or []) if "position_ids" in names else []
    return Decoding(
        names=names,
        dtypes={key: specs[name].dtype for key, name in names.items()},
        logits=logits,
        cache=[_cached(spec, str(presents[spec.name]), facts) for spec in rest],
        shares_buffers=facts.shares_buffers,
        min_length=facts.window,
        position_rows=positions[0] if len(positions) == 3 and isinstance(positions[0], int) else 0,
    )


def vocabulary_of(path: str) -> int | None:
    """Return the vocabulary size, if the graph or a config gives it."""
    graph, facts = read_graph(path), facts_of(path)
    for spec in graph.outputs if graph else ():
        is_logits = spec.name == facts.names.get("logits", "logits")
        if is_logits and spec.shape and isinstance(spec.shape[-1], int):
            return spec.shape[-1]
    return facts.vocabulary


def _graph_of(path: str) -> Graph:
    if (graph := read_graph(path)) is None:
        raise Error("has no graph that can be read; a decoder must be a whole .onnx or .xml file")
    return graph


def _present_of(past: str, outputs: Collection[str], facts: Facts) -> str | None:
    """Find the output that holds the next value of the cache input `past`."""
    layer = re.search(r"\d+", past)
    candidates = [past.replace("past_key_values", "present"), past.replace("past", "present")]
    for part in ("key_names", "value_names", "conv_names", "names") if layer else ():
        assert layer
        if facts.names.get(f"past_{part}", "").replace("%d", layer[0]) == past:
            candidates.insert(0, facts.names.get(f"present_{part}", "").replace("%d", layer[0]))
    return next((name for name in candidates if name != past and name in outputs), None)


def _cached(spec: InputSpec, present: str, facts: Facts) -> Cached:
    """Describe a cache input. Its open dimensions are, in order: batch, length and head size."""
    dims = spec.shape or []
    others = [axis for axis, dim in enumerate(dims) if not isinstance(dim, int)]
    if STATE_NAME.search(spec.name) and len(others) <= 1 and not _has_a_length(dims):
        sized = [dim if isinstance(dim, int) else 1 for dim in dims]
        return Cached(spec.name, present, spec.dtype, sized, axis=None)
    has_batch = others[:1] == [0] or (others[1:] and not LENGTH_NAME.search(str(dims[others[0]])))
    batch = others.pop(0) if has_batch else None
    if not others or len(others) > 1 + bool(facts.head_size):
        raise Error(
            f"its cache {spec.name} has the shape {spec.shape}, in which not just the batch and "
            f"the length are open; {EXPORT_AGAIN}, and keep its configs beside it"
        )
    sizes = {batch: 1, others[-1]: facts.head_size or 0, others[0]: 0}
    shape = [dim if isinstance(dim, int) else sizes[axis] for axis, dim in enumerate(dims)]
    return Cached(spec.name, present, spec.dtype, shape, axis=others[0])


def _has_a_length(dims: Sequence[Dim]) -> bool:
    return any(isinstance(dim, str) and LENGTH_NAME.search(dim) for dim in dims)


def _listed(names: Collection[str]) -> str:
    return ", ".join(list(names)[:4]) + (", ..." if len(names) > 4 else "")
