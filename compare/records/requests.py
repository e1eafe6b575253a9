"""One of the many requests that a model can be given."""

import os
from dataclasses import dataclass, replace
from typing import Any

from compare.records.jobs import Model, SizeRange


@dataclass(frozen=True)
class Request:
    """One of the user's files or lines, or one size from each range."""

    label: str
    size: int
    index: int | None = None  # among the user's files or lines
    chosen: tuple[tuple[SizeRange, int], ...] = ()

    def applied_to(self, model: Model) -> Model:
        """Return the model with this request as its only one."""
        shapes = dict(model.shapes)
        for each, size in self.chosen:
            old = shapes[each.key]
            if isinstance(old, list):
                shapes[each.key] = [size if at == each.axis else n for at, n in enumerate(old)]
            else:
                shapes[each.key] = size
        single = replace(model, shapes=shapes, ranges=[], members={}, request_sizes=[])
        if self.index is None:
            return single
        files: dict[str, Any] = {
            key: os.path.join(model.files[key], names[self.index])
            for key, names in model.members.items()
        }
        return replace(
            single, **files, request_lines=model.request_lines[self.index : self.index + 1]
        )
