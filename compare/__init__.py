"""Compare two builds of an inference runtime.

The names in `__all__` are the whole public surface. Every submodule is private.
"""

from typing import TYPE_CHECKING, Any

from compare import telemetry
from compare.errors import Error
from compare.version import __version__ as __version__

if TYPE_CHECKING:
    from compare.api import Comparison, Measurement, benchmark, load, run

__all__ = ["Comparison", "Error", "Measurement", "benchmark", "load", "run"]

telemetry.switch_off()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` does not wait for numpy.
    if name in __all__:
        from compare import api

        return getattr(api, name)
    raise AttributeError(f"module 'compare' has no attribute {name!r}")
