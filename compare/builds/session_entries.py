"""Checks the dotted options and optimiser names that ONNX Runtime accepts without checking.

ONNX Runtime cannot list the valid names, but each is a string in its library.
"""

import difflib
import mmap
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from compare.errors import Error
from compare.records.samples import StartedBuild
from compare.worker.registry import DISABLED

# Keys of the form ep.PROVIDER.OPTION are built at run time, so they are not in any library.
PROVIDERS_OWN = re.compile(r"ep\.[^.]+\..+")
RUNTIMES = ("onnxruntime", "onnxruntime-genai")
LIBRARY = re.compile(r"\.(so|pyd|dll|dylib)(\.|$)")
NAMES = re.compile(rb"(?<=\0)(?:[a-z_]+(?:\.\w+)+|[A-Z]\w{7,60})(?=\0)")
PUT_TOGETHER = re.compile(r"^Level\d(?=_RuleBased)|_\w+ExecutionProvider$|(?<=[a-z])L\d$")


def unchecked_names(options: Mapping[str, str]) -> list[str]:
    dotted = [key for key in options if "." in key and not PROVIDERS_OWN.fullmatch(key)]
    optimisers = filter(None, map(str.strip, options.get(DISABLED, "").split(",")))
    return [*dotted, *optimisers]


def refuse_unknown_entries(names: Collection[str], builds: Iterable[StartedBuild]) -> None:
    """Raise Error for a name that none of the builds holds."""
    own = [_libraries(build) for build in builds if build.config.runtime in RUNTIMES]
    if not all(own):  # a build whose libraries cannot be found may know any key
        return
    libraries = list(dict.fromkeys(path for each in own for path in each))
    for key in names:
        if not any(_holds(path, PUT_TOGETHER.sub("", key)) for path in libraries):
            raise Error(
                f"options: no build here knows '{key}', so it would do nothing; "
                f"{_next_step(key, libraries)}"
            )


def _libraries(build: StartedBuild) -> list[Path]:
    """List the libraries that the build loaded, and then its providers' libraries."""
    beside = Path(build.imported_from).parent.glob("capi/*") if build.imported_from else []
    found = [*map(Path, build.libraries), *sorted(beside)]
    return [path for path in found if LIBRARY.search(path.name) and path.stat().st_size]


def _holds(library: Path, key: str) -> bool:
    with _mapped(library) as content:
        starts = [
            m.start()
            for m in re.finditer(re.escape(key.encode(errors="replace")) + rb"\0", content)
        ]
        # A key must not be the end of a longer key. An optimiser's name may be, since linkers
        # merge.
        whole = (not re.match(rb"[a-z_.]", content[start - 1 : start]) for start in starts)
        return any(whole) if "." in key else bool(starts)


def _next_step(key: str, libraries: list[Path]) -> str:
    with _mapped(
        next((path for path in libraries if "providers" not in path.name), libraries[0])
    ) as content:
        known = {each.decode() for each in NAMES.findall(content)}
    nearest = difflib.get_close_matches(key.lower() if "." in key else key, known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else "check its spelling, or remove it"


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
