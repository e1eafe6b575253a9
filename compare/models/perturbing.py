"""Adds noise of the size of rounding to inputs and weights, to show how a model magnifies it."""

import shutil
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from compare.hosts import child
from compare.models.graphs import READ_HERE_BYTES, read_graph, size_of
from compare.records.outputs import Rounding

# The largest relative change of a value. A graph of unknown precision may be quantised.
NOISE: dict[Rounding, float] = {
    "f32": 1e-6,
    "unknown": 1e-5,
    "f16": 2**-9,
    "quantised": 2**-9,
}
INT8_STEPS = 127
INT4_NOISE = 0.15  # half a step, as a fraction of the RMS, for the usual blocks of 32 weights
MIN_WEIGHTS = 17  # a smaller constant may be a setting, such as a Resize's scales
MAX_MODEL_BYTES = 2**31
IR_TYPES = {"f32": np.float32, "f16": np.float16}


def perturbed(array: NDArray[Any], rounding: Rounding) -> NDArray[Any]:
    """Return the array with seeded noise. Whole numbers may be masks or categories, and stay."""
    if array.dtype.kind != "f":
        return array
    with np.errstate(all="ignore"):
        is_exact = (array == np.round(array)) | ~np.isfinite(array)
        sizes = np.abs(np.where(is_exact, 0, array), dtype=np.result_type(array, np.float32))
        if rounding == "int8" and array.ndim > 1:
            reach = sizes.max(initial=0) / (2 * INT8_STEPS)
        elif rounding == "int4" and array.ndim > 1:
            reach = INT4_NOISE * np.sqrt(np.square(sizes).mean())
        else:
            reach = sizes * NOISE.get(rounding, NOISE["quantised"])
        noise = 2 * np.random.default_rng(array.size).random(array.shape, np.float32) - 1
        return np.where(is_exact, array, array + reach * noise).astype(array.dtype)


def with_perturbed_weights(path: str, rounding: Rounding, folder: Path) -> str | None:
    """Copy a model to `folder` with noise in its weights. Return None if that is not possible."""
    source, size = Path(path), size_of(path)
    if size > MAX_MODEL_BYTES or read_graph(path) is None:
        return None
    for config in source.parent.glob("*config.json"):  # an engine loads the whole folder
        shutil.copyfile(config, folder / config.name)
    copy = str(folder / source.name)
    if source.suffix.lower() == ".xml":
        changed = _write_ir(source, Path(copy), rounding)
    elif size > READ_HERE_BYTES:
        changed = child.call("models.perturbing", "write_onnx", path, copy, rounding)
    else:
        changed = write_onnx(path, copy, rounding)
    return copy if changed else None


def write_onnx(path: str, copy: str, rounding: Rounding) -> bool:
    """Write the noisy copy of an ONNX model, and return whether it has any float weights."""
    import onnx

    from compare.models.onnx_graph import all_graphs

    model, changed = onnx.load(path, format="protobuf"), False
    for graph in all_graphs(model.graph):
        constants = (a.t for node in graph.node for a in node.attribute if a.HasField("t"))
        for tensor in (*graph.initializer, *constants):
            if tensor.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
                values = onnx.numpy_helper.to_array(tensor)
                if values.size >= MIN_WEIGHTS:
                    noisy = perturbed(values, rounding)
                    changed |= not np.array_equal(noisy, values)
                    tensor.CopyFrom(onnx.numpy_helper.from_array(noisy, tensor.name))
    Path(copy).write_bytes(model.SerializeToString())
    return changed


def _write_ir(source: Path, copy: Path, rounding: Rounding) -> bool:
    shutil.copyfile(source, copy)
    if not source.with_suffix(".bin").exists():
        return False
    weights, changed = shutil.copyfile(source.with_suffix(".bin"), copy.with_suffix(".bin")), False
    constants = ElementTree.parse(source).iterfind(".//layer[@type='Const']/data")
    for offset, data in {int(each.attrib["offset"]): each.attrib for each in constants}.items():
        shape = tuple(int(size) for size in data["shape"].split(",") if size.strip())
        if data["element_type"] in IR_TYPES and np.prod(shape) >= MIN_WEIGHTS:
            values = np.memmap(weights, IR_TYPES[data["element_type"]], "r+", offset, shape)
            noisy = perturbed(values, rounding)
            changed |= not np.array_equal(noisy, values)
            values[...] = noisy
            values.flush()
    return changed
