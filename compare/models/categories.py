"""Traces the categories of a pipeline's encoders back to the input columns that they read."""

from compare.records.graphs import Graph, GraphNode, InputSpec

Column = tuple[str, int]  # an input's name, and an index along its last axis
Columns = list[Column | None]

# Operators that keep the columns of their first input in the same order.
KEEP_COLUMNS = {
    *("Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Imputer"),
    *("StringNormalizer", "Tokenizer"),
}


def categories_by_column(graph: Graph) -> dict[Column, list[str]]:
    """Find the valid values of each column that an encoder reads. A map's keys are one column."""
    if not any(node.categories for node in graph.nodes):
        return {}
    traced: dict[str, Columns] = {
        spec.name: [(spec.name, index) for index in range(_width(spec))] for spec in graph.inputs
    }
    found: dict[Column, list[str]] = {}
    for node in graph.nodes:
        source = "".join(node.inputs[:1]) + (".keys" if node.op == "DictVectorizer" else "")
        for column in filter(None, traced.get(source, [])):
            # Keep the longest list, since an imputer's encoder only lists the missing-value marker.
            if len(node.categories) > len(found.get(column, [])):
                found[column] = node.categories
        traced |= _passed_on(node, traced, graph)
    return found


def _width(spec: InputSpec) -> int:
    last = spec.shape[-1] if spec.shape else 1
    return last if isinstance(last, int) else 1


def _passed_on(node: GraphNode, traced: dict[str, Columns], graph: Graph) -> dict[str, Columns]:
    """Map the columns of the node's outputs to the input columns that they are copies of."""
    known = [traced[name] for name in node.inputs if name in traced]
    if not known:
        return {}
    first, indices = known[0], [graph.indices.get(name) for name in node.inputs[1:]]
    if node.op == "Concat":
        parts = (traced.get(name, [None]) for name in node.inputs)
        return {node.outputs[0]: [column for part in parts for column in part]}
    if node.op == "Split":
        sizes = indices[0] if indices and indices[0] else [1] * len(node.outputs)
        starts = [sum(sizes[:index]) for index in range(len(sizes))]
        return {t: first[a : a + n] for t, a, n in zip(node.outputs, starts, sizes, strict=False)}
    if node.op in ("Gather", "ArrayFeatureExtractor") and indices[0] is not None:
        return {node.outputs[0]: [first[i] for i in indices[0] if -len(first) <= i < len(first)]}
    if node.op == "Slice" and len(indices) > 1 and indices[0] and indices[1]:
        return {node.outputs[0]: first[indices[0][-1] : indices[1][-1]]}
    if node.op == "Where" or (node.op in KEEP_COLUMNS and node.inputs[0] in traced):
        return {node.outputs[0]: known[-1] if node.op == "Where" else first}
    return {}
