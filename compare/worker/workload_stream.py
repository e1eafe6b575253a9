"""The workload whose steps each have a request of their own, read from its files."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import workload_repeat


class Steps(workload_repeat.Steps):
    reset_every = 1  # requests are independent, so no state carries over

    def arrays(self, step: int) -> dict[str, Any]:
        return {name: np.load(path) for name, path in self.supplied.get(step, self.inputs).items()}
