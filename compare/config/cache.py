"""Where environments, downloads and built-in models are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder(kind: str) -> Path:
    root = os.environ.get("COMPARE_PERF_CACHE") or platformdirs.user_cache_dir("compare-perf")
    folder = Path(root).absolute() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder
