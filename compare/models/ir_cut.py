"""Cuts nodes out of an OpenVINO IR. Runs in a child process."""

from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as ops

from compare.models.arrays import write_arrays


def probe(path: str, names: list[str], folder: str) -> str:
    """A model whose outputs are what the cut's inputs will be."""
    model = ov.Core().read_model(path)
    _, boundary = _split(model, names)
    results = [ops.result(value) for value in boundary]
    for index, value in enumerate(boundary):
        value.get_tensor().set_names(value.get_names() or {f"probe_{index}"})
    probed = ov.Model(results, model.get_sinks(), model.get_parameters(), "probe")
    return _save(probed, Path(folder, "probe.xml"))


def cut(path: str, names: list[str], tensors: list[str], folder: str) -> str:
    """Write model.xml and inputs.npz, from the files that the probe's outputs were saved to."""
    model = ov.Core().read_model(path)
    nodes, boundary = _split(model, names)
    arrays = {f"input_{index}": np.load(file) for index, file in enumerate(tensors)}
    parameters = []
    for value, (name, array) in zip(boundary, arrays.items(), strict=True):
        parameter = ops.parameter(list(array.shape), value.get_element_type(), name=name)
        parameter.output(0).set_names({name})
        parameters.append(parameter)
        for reader in value.get_target_inputs():
            if reader.get_node().get_friendly_name() in names:
                reader.replace_source_output(parameter.output(0))
    results = [
        ops.result(value)
        for node in nodes
        for value in node.outputs()
        if any(r.get_node().get_friendly_name() not in names for r in value.get_target_inputs())
    ]
    small = ov.Model(results, parameters, "repro")
    small.validate_nodes_and_infer_types()
    write_arrays(Path(folder, "inputs.npz"), arrays)
    return _save(small, Path(folder, "model.xml"))


def _split(model: Any, names: list[str]) -> tuple[list[Any], list[Any]]:
    """The named nodes, and the values that they need which are neither constant nor their own."""
    constant: set[str] = set()
    nodes, boundary = [], {}
    for node in model.get_ordered_ops():
        varying = [v for v in node.input_values() if v.get_node().get_name() not in constant]
        if not varying and node.get_type_name() not in ("Parameter", "ReadValue"):
            constant.add(node.get_name())
        if node.get_friendly_name() in names:
            nodes.append(node)
            for value in varying:
                if value.get_node().get_friendly_name() not in names:
                    boundary[value.get_node().get_name(), value.get_index()] = value
    return nodes, list(boundary.values())


def _save(model: Any, path: Path) -> str:
    ov.save_model(model, str(path), compress_to_fp16=False)
    return str(path)
