"""Names a model by its place in a model zoo or a hub's repository, whatever else is listed."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

PRECISION = re.compile(r"(?:(?:FP|BF|INT)\d{1,2})(?:[-_].+)?", re.IGNORECASE)
FRAMEWORK = re.compile(
    r"onnx|caffe2?|kaldi|mxnet|paddle\w*|pytorch|torch|jax|keras|tensorflow|tflite|tf2?(_\w+)?",
    re.IGNORECASE,
)
BATCH = re.compile(r"\d+")
UNTELLING = ("dldt", "ov", "1")
OPTIMIZED = "optimized"
PLAIN_STEMS = ("model", "openvino_model", "saved_model")


def name_in_a_zoo(parts: Sequence[str]) -> str | None:
    """Name a file such as NAME/onnx/FP32/1/dldt/NAME.xml by its model, framework and precision."""
    *folders, file = parts
    variant: list[str] = []
    while folders and _describes_a_variant(folders[-1]):
        variant.insert(0, folders.pop())
    stem = PurePosixPath(file).stem
    model = folders[-1] if folders and stem in PLAIN_STEMS else stem
    has_own_folder = folders[-1:] == [model] or any(map(FRAMEWORK.fullmatch, variant))
    if not (has_own_folder and any(map(PRECISION.fullmatch, variant))):
        return None
    words = [f"b{w}" if BATCH.fullmatch(w) else w for w in variant if w.lower() not in UNTELLING]
    return "/".join([model, *words])


def name_on_the_hub(parts: Sequence[str]) -> str | None:
    """Name ORG/REPO/.../model.onnx by its repository, which such a file's own name leaves out."""
    repo, stem = parts[1].partition("@")[0], PurePosixPath(parts[-1]).stem
    if "model" not in re.split(r"[_.-]", stem.lower()):
        return None
    return repo if stem in PLAIN_STEMS else f"{repo}/{stem}"


def _describes_a_variant(folder: str) -> bool:
    is_known = folder.lower() in (*UNTELLING, OPTIMIZED)
    return is_known or any(each.fullmatch(folder) for each in (PRECISION, FRAMEWORK, BATCH))
