"""Parses a function's positional inputs from MLIR or from the output of iree-dump-module."""

import re
from collections.abc import Iterable

from compare.records.graphs import Dim, InputSpec

EXPORT = re.compile(r"\s*\[ *\d+\] ([^\s(]+)\((.*?)\) -> ")
BUILTIN_TENSOR = r"(?<!v)tensor<((?:[\d?]+x)*)(\w+)>"
TORCH_TENSOR = r"!torch\.vtensor<\[([\d?,]*)\],(\w+)>"
TYPES = {"f": "float", "i": "int", "si": "int", "ui": "uint"}


def exported(dump: str) -> dict[str, list[InputSpec]]:
    """Return the inputs of each user entry point. Without a declaration, types are unknown."""
    functions: dict[str, list[InputSpec]] = {}
    name = ""
    for line in dump.partition("Exported Functions:")[2].partition("//===")[0].splitlines():
        if match := EXPORT.match(line):
            name, count = match[1], len([each for each in match[2].split(",") if each.strip()])
            functions[name] = [InputSpec(f"input{index}", "", None) for index in range(count)]
        elif "iree.abi.declaration" in line and name:
            functions[name] = _tensors(line) or functions[name]
    return {name: specs for name, specs in functions.items() if not re.search(r"^__|\$", name)}


def in_source(lines: Iterable[str], function: str) -> list[InputSpec]:
    start = re.compile(rf'func (?:public )?@"?{re.escape(function)}"?\(')
    return next((_tensors(line) for line in lines if start.search(line[:500])), [])


def _tensors(signature: str) -> list[InputSpec]:
    specs = []
    arguments = signature.partition("->")[0]
    for index, match in enumerate(re.finditer(f"{BUILTIN_TENSOR}|{TORCH_TENSOR}", arguments)):
        sizes, element = match.group(1, 2) if match[2] else match.group(3, 4)
        shape: list[Dim] = [int(n) if n != "?" else None for n in re.findall(r"\d+|\?", sizes)]
        kind = element.rstrip("0123456789")
        dtype = "bool" if element == "i1" else TYPES.get(kind, kind) + element.removeprefix(kind)
        specs.append(InputSpec(f"input{index}", dtype, shape))
    return specs
