"""Finds and disassembles the function at an address in a library, even a stripped one."""

import bisect
import contextlib
import ctypes
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import capstone
import lief

from compare.hosts.info import read_or_empty

DEBUG_FILES = Path("/usr/lib/debug/.build-id")
AARCH64 = getattr(capstone, "CS_ARCH_AARCH64", None) or capstone.CS_ARCH_ARM64  # renamed in 6
MACHINES = {
    lief.ELF.ARCH.X86_64: (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
    lief.ELF.ARCH.AARCH64: (AARCH64, capstone.CS_MODE_ARM),
}
SVE_BYTES = read_or_empty(Path("/proc/sys/abi/sve_default_vector_length")) or "16"
REGISTERS = [  # the widest first
    (512, re.compile("zmm")),
    (256, re.compile("ymm")),
    (8 * int(SVE_BYTES), re.compile(r"\bz\d+\b")),
    (128, re.compile(r"xmm|\bv\d+\.")),
]
# The instructions that spin loops use: x86's PAUSE, and Arm's YIELD, WFE and ISB.
PAUSES = {
    lief.ELF.ARCH.X86_64: [b"\xf3\x90"],
    lief.ELF.ARCH.AARCH64: [n.to_bytes(4, "little") for n in (0xD503203F, 0xD503205F, 0xD5033FDF)],
}
CLONE = re.compile(r"\.(cold|part|isra|constprop|lto_priv|llvm|localalias)\b.*")


class Stretch(NamedTuple):
    """A function, or a gap between functions. Assembly without unwind entries lies in gaps."""

    start: int
    end: int
    name: str | None
    is_gap: bool


class Instruction(NamedTuple):
    mnemonic: str
    vector_bits: int


class Library:
    """An ELF library. Addresses are relative to the file, as a disassembler shows them."""

    def __init__(self, path: str) -> None:
        lief.logging.disable()
        binary = lief.ELF.parse(path)
        if binary is None:
            raise ValueError(f"{path} is no ELF file")
        self._path = path
        loaded = (each for each in binary.segments if each.type == lief.ELF.Segment.TYPE.LOAD)
        self._segments = [(each.file_offset, each.virtual_address) for each in loaded]
        self._sizes = {each.address: each.size for each in binary.functions}
        self._names: dict[int, str] = {}
        symbols = sorted(_functions(binary, path), key=lambda each: _plainness(each[1]))
        for address, name, size in symbols:
            self._names.setdefault(address, name)
            self._sizes[address] = self._sizes.get(address) or size
        self._starts = sorted(self._sizes)
        machine = MACHINES.get(binary.header.machine_type)
        self._pauses = PAUSES.get(binary.header.machine_type, [])
        self._disassembler = machine and capstone.Cs(*machine)

    def address_of(self, offset: int) -> int:
        start, address = max(each for each in self._segments if each[0] <= offset)
        return offset - start + address

    def stretch_at(self, address: int) -> Stretch:
        at = bisect.bisect(self._starts, address)
        start = self._starts[at - 1] if at else 0
        following = self._starts[at] if at < len(self._starts) else address + 1
        name, end = self._names.get(start), start + self._sizes.get(start, 0)
        if name and end == start:  # assembly functions often have no size
            end = following
        if address >= end:
            return Stretch(end, following, None, is_gap=True)
        return Stretch(start, end, name and _demangled(CLONE.sub("", name)), is_gap=False)

    def instructions(self, start: int, end: int) -> list[Instruction]:
        """Disassemble a range. Return nothing for an unsupported architecture."""
        if not self._disassembler:
            return []
        self._disassembler.skipdata = True
        return [
            Instruction(mnemonic, next((n for n, r in REGISTERS if r.search(operands)), 0))
            for _, _, mnemonic, operands in self._disassembler.disasm_lite(
                self._read(start, end), 0
            )
        ]

    def follows_a_pause(self, address: int) -> bool:
        """Whether a sample fell just after a pause, or on it, as it may on Arm."""
        places = ((pause, end) for pause in self._pauses for end in (address, address + len(pause)))
        return any(self._read(end - len(pause), end) == pause for pause, end in places)

    def _read(self, start: int, end: int) -> bytes:
        offset, address = max(each for each in self._segments if each[1] <= start)
        with open(self._path, "rb") as file:
            file.seek(start - address + offset)
            return file.read(end - start)


def _demangled(name: str) -> str:
    symbol = lief.ELF.Symbol()  # lief.demangle works only in LIEF's commercial edition
    symbol.name = name
    return symbol.demangled_name or name


def _functions(binary: Any, path: str) -> Iterator[tuple[int, str, int]]:
    """Yield the address, name and size of each named function, also from debug files."""
    for each in (binary, *_debug_files(binary)):
        for symbol in each.symbols:
            if not (symbol.value and symbol.name):
                continue
            if symbol.type == lief.ELF.Symbol.TYPE.GNU_IFUNC:
                yield from _chosen_version(path, symbol.name)
            elif symbol.is_function:
                yield symbol.value, symbol.name.partition("@")[0], symbol.size


def _debug_files(binary: Any) -> list[Any]:
    note = binary.get(lief.ELF.Note.TYPE.GNU_BUILD_ID)
    build_id = bytes(note.description).hex() if note else ""
    path = DEBUG_FILES / build_id[:2] / f"{build_id[2:]}.debug"
    return list(filter(None, [lief.ELF.parse(str(path))])) if path.is_file() else []


class _Place(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("file", "base", "symbol", "address")]


def _chosen_version(path: str, name: str) -> Iterator[tuple[int, str, int]]:
    """Resolve an IFUNC such as `powf` to the version for this CPU, using our own loaded copy."""
    with contextlib.suppress(OSError, AttributeError):  # fails unless we have loaded the library
        function = getattr(ctypes.CDLL(path, mode=os.RTLD_NOLOAD), name)
        address, place = ctypes.cast(function, ctypes.c_void_p), _Place()
        if address.value and ctypes.CDLL(None).dladdr(address, ctypes.byref(place)):
            yield address.value - place.base, name, 0


def _plainness(name: str) -> tuple[bool, int]:
    """Return a sort key that prefers `powf` to its aliases `__powf` and `powf32`."""
    return name.startswith("_"), len(name)
