"""Opens a model to be cut, in either format that allows it."""

import os
from pathlib import Path

from compare.diagnose.cuts.ir_source import IrSource
from compare.diagnose.cuts.source import Source
from compare.hosts import child
from compare.models.graphs import READ_HERE_BYTES, read_graph


def open_source(path: str, spill_to: Path | None = None) -> Source | None:
    """Open an ONNX or IR model. Return None for any other format, or a broken file.

    With `spill_to`, a large model's weights are moved to that folder and never enter this process.
    """
    if read_graph(path) is None:
        return None
    if Path(path).suffix.lower() == ".xml":
        return IrSource(Path(path))
    from compare.diagnose.cuts.onnx_source import OnnxSource

    if spill_to and os.path.getsize(path) > READ_HERE_BYTES:
        path = child.call("diagnose.cuts.onnx_source", "with_weights_apart", path, str(spill_to))
    return OnnxSource(Path(path))
