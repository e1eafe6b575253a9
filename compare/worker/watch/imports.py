"""Acts on a package as soon as the program has imported it, and never imports it itself."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def when_imported(
    names: Collection[str],
    act: Callable[[str], None],
    during: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Call `act` with each name once that package is imported. The import runs within `during`."""
    for name in names:
        if name in sys.modules:
            act(name)
    sys.meta_path.insert(0, _Finder(names, act, during))


class _Finder:
    def __init__(
        self,
        names: Collection[str],
        act: Callable[[str], None],
        during: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self._waiting = {name for name in names if name not in sys.modules}
        self._act, self._during = act, during

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._waiting:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (
            each.find_spec(name, path, target) for each in others if hasattr(each, "find_spec")
        )
        spec: Any = next(filter(None, found), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                if module.__name__ not in self._waiting:  # some loaders serve many modules
                    execute(module)
                    return
                with self._during():
                    execute(module)
                self._waiting.discard(module.__name__)
                self._act(module.__name__)

            spec.loader.exec_module = execute_and_act
        return spec
