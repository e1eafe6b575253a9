"""Progress on stderr: a bar on a terminal, and one line per model in a log."""

import contextlib
import sys

from tqdm import tqdm

from compare.report.wording import text

BAR = "{bar:24} {n_fmt}/{total_fmt} [{elapsed}<{remaining}] {desc}"
tqdm.monitor_interval = 0  # its thread would wake during measurements


class Progress:
    def __init__(self, total: int | None, shown: bool) -> None:
        self._total, self._done = total, 0
        self._logs = shown and not sys.stderr.isatty()
        self._bar = tqdm(
            total=total,
            disable=not shown or self._logs,
            leave=False,
            bar_format=BAR if total else "{n_fmt} [{elapsed}] {desc}",
        )

    def update(self, name: str, what: str) -> None:
        self._bar.set_description_str(f"{_brief(name)}: {what}")

    def end(self, name: str, outcome: str) -> None:
        self._done += 1
        self._bar.update()
        if self._logs:
            count = f"{self._done}/{self._total}" if self._total else self._done
            with contextlib.suppress(OSError):  # a closed stderr must not stop the run
                print(f"[{count}] {_brief(name)}: {outcome}", file=sys.stderr)

    def close(self) -> None:
        self._bar.close()


def _brief(name: str) -> str:
    return text.shortened(text.printable(name), 40)
