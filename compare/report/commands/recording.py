"""What `record` says when the program has ended."""

import shlex

from compare.records.recordings import RecordedModel, Recording
from compare.report.wording import text

MAX_LINES = 20


def render(recording: Recording, folder: str) -> str:
    saved = sorted((m for m in recording.models if m.can_be_replayed), key=lambda m: -m.seconds)
    idle = [model.name for model in recording.models if not model.calls]
    lines = [f"recorded {text.counted(len(saved), 'model')} in {folder}"] if saved else []
    lines += _some([_line(model, recording) for model in saved])
    lines += _some([f"  not recorded: {words}" for words in recording.missed])
    lines += [f"  loaded, and never run: {text.names(idle, 10)}"] if idle else []
    if saved:
        replay = f"compare-perf --ref OLD --target NEW --models {shlex.quote(folder)}"
        lines.append(f"The folder holds your data. Replay it with: {replay}")
    else:
        seen = "no ONNX Runtime or OpenVINO model ran in Python 3.9 or later, with our PYTHONPATH"
        cause = (
            "nothing of what ran could be saved" if any(m.calls for m in recording.models) else seen
        )
        step = "check the command, or give the work as a function: --models FILE.py:FUNCTION"
        lines.insert(0, f"nothing was recorded: {cause}; {step}")
    return "compare-perf: " + "".join(text.printable(line) + "\n" for line in lines)


def _line(model: RecordedModel, recording: Recording) -> str:
    calls, kept = text.counted(model.calls, "call"), text.counted(len(model.requests), "request")
    share = f"{recording.share_of(model):.0%} of the time in models"
    return f"  {model.name} ({model.runtime}): {calls}, {share}, {kept} kept"


def _some(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LINES
    return lines[:MAX_LINES] + ([f"  and {more:,} more"] if more > 0 else [])
