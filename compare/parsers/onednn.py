"""oneDNN's verbose log, from `mkldnn_verbose` to version 1 of `onednn_verbose`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from compare.records.samples import Primitive

LINE = re.compile(r"(?:onednn|dnnl|mkldnn)_verbose,(?:v\d+,)?(?:\d+\.\d+,)?(?:primitive,)?(.*)")
NUMBER = re.compile(r"\d+\.?\d*(e[-+]?\d+)?")


@dataclass
class Log:
    version: str | None = None
    created: list[Primitive] = field(default_factory=list)
    executed: list[tuple[Primitive, float]] = field(default_factory=list)  # (primitive, ms)
    errors: list[str] = field(default_factory=list)


def parse(lines: Iterable[str]) -> Log:
    log = Log()
    for line in lines:
        if not (match := LINE.search(line.strip())):
            continue
        operation, *fields = match[1].split(",")
        if operation == "info" and (version := re.search(r"DNNL? (v\d[\w.]*)", match[1])):
            log.version = version[1]
        elif operation in ("error", "create:check", "exec:check"):
            log.errors.append(",".join(fields))
        elif fields and NUMBER.fullmatch(fields[-1]) and (primitive := describe(fields[:-1])):
            if operation == "exec":
                log.executed.append((primitive, float(fields[-1])))
            elif operation.startswith("create") and operation != "create:dispatch":
                log.created.append(primitive)
    return log


def describe(fields: list[str]) -> Primitive | None:
    """Parse the fields between the operation and the time. The oldest logs have no engine field."""
    if fields and re.fullmatch(r"(cpu|gpu)(:\d+|2cpu|2gpu)?", fields[0]):
        fields = fields[1:]
    if len(fields) < 5:
        return None
    kind, implementation, _, tensors, *attributes, problem = fields
    layouts = " ".join(filter(None, map(_layout, tensors.split())))
    extras = " ".join(word for word in " ".join(attributes).split() if "scratchpad" not in word)
    return Primitive(kind, implementation, layouts, problem, extras)


def _layout(tensor: str) -> str:
    """Shorten `src_f32::blocked:ab::f0` or `src:f32:a:blocked:ab::f0` to `src:f32:ab`."""
    match = re.match(r"(\w+?)[_:]([a-z]+\d\w*|undef):\w*:(\w+):(\w*)", tensor)
    if not match:
        return tensor
    name, dtype, _, layout = match.groups()
    return "" if dtype == "undef" else f"{name}:{dtype}:{layout}"
