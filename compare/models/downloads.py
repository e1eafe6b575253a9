"""Keeps a copy of a file at an HTTP address, and checks at each use that the copy is current."""

import contextlib
import filecmp
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from pathlib import Path

from compare import redaction
from compare.config.cache import writing_to

log = redaction.logger(__name__)

TIMEOUT_S = 30
CHUNK_BYTES = 2**20
# HTTP dates are in whole seconds, so a file this new may change again under the same date.
SETTLED_S = 2


def download(address: str, path: Path) -> None:
    """Make `path` hold what the server has now. An unchanged file is not fetched again."""
    import requests

    note = path.with_name(f".{path.name}.version")
    known: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(note.read_bytes()) if path.exists() else {}
    headers = {"If-None-Match": known["ETag"]} if "ETag" in known else {}
    # Use GET and not HEAD, since a signed address is valid for one method only.
    with requests.get(address, headers=headers, stream=True, timeout=TIMEOUT_S) as response:
        response.raise_for_status()
        version = _version(response.headers)
        if response.status_code == 304 or (version and version == known):
            return
        log.info("Downloading %s", path.name)
        is_read_only = path.exists() and not os.access(path.parent, os.W_OK)
        with (
            writing_to(path.parent),
            tempfile.TemporaryDirectory(dir=None if is_read_only else path.parent) as folder,
        ):
            with (new := Path(folder, "new")).open("wb") as file:
                file.writelines(response.iter_content(CHUNK_BYTES))
            filecmp.clear_cache()
            if not (path.exists() and filecmp.cmp(new, path, shallow=False)):
                note.unlink(missing_ok=True)
                shutil.move(new, path)
            if not is_read_only:
                note.write_text(json.dumps(version), encoding="utf-8")


def _version(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the headers that will show a change. Without any, the file is fetched every time."""
    names = ("ETag", "Last-Modified", "Content-Length")
    version = {name: headers[name] for name in names if name in headers}
    with contextlib.suppress(KeyError, ValueError, TypeError):
        now, changed = (parsedate_to_datetime(headers[name]) for name in ("Date", "Last-Modified"))
        # The ETag is no safer, since many servers derive it from that date and the size.
        return version if (now - changed).total_seconds() >= SETTLED_S else {}
    return version if "ETag" in version else {}
