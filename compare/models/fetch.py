"""Downloads a model from an address to a local file."""

import contextlib
import hashlib
import logging
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from compare import redaction
from compare.builtin import catalog
from compare.config.cache import cache_folder, writing_to
from compare.config.model_lists import is_address
from compare.errors import Error, Stopped, suggest
from compare.models import downloads, graphs
from compare.models.checking import Missing
from compare.models.digests import file_digest

log = redaction.logger(__name__)

# The wait doubles after each attempt.
ATTEMPTS = 4
FIRST_WAIT_S = 1.0
HUB_ADDRESS = re.compile(
    r"hf://([\w.-]+/[\w.-]+)(?:@(refs/(?:pr|convert|heads|tags)/[^/]+|[^/]+))?(?:/(.*))?", re.I
)

Companions = Callable[[PurePosixPath], list[PurePosixPath]]


class _Source(NamedTuple):
    """Where a model is, and where its copy goes."""

    host: str
    name: str  # the model's file name within `folder`
    folder: Path
    download: Callable[[str], None]  # updates the local copy of the named file


def no_companions(_: PurePosixPath) -> list[PurePosixPath]:
    return []


def check_address(address: str, origin: str, may_be_a_folder: bool = False) -> None:
    scheme, _, rest = address.partition(":")
    scheme = scheme.lower()
    if scheme == "builtin" and rest.lower() not in catalog.NAMES:
        raise Error(f"{origin}: no built-in model '{rest}'; {suggest(rest, catalog.NAMES)}")
    on_the_hub = HUB_ADDRESS.fullmatch(address)
    if scheme == "hf" and not (on_the_hub and (may_be_a_folder or on_the_hub[3])):
        raise Error(f"{origin}: {address} names no file; write hf://ORG/REPO/PATH/model.onnx")
    if scheme not in ("builtin", "hf", "http", "https"):
        raise Error(f"{origin}: cannot fetch {address}; use http, https or hf, or download it")


class Fetcher:
    """Brings each address to a local file once, and checks any earlier copy against its source."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, Companions], str] = {}
        self._offline_hosts: set[str] = set()
        self.unchecked: set[str] = set()  # addresses whose cached copy could not be checked

    def local_file(self, location: str, companions: Companions = no_companions) -> str:
        """Return a model's local path. Its weights and any `companions` come with it."""
        if not is_address(location):
            return location
        if location.lower().startswith("builtin:"):
            return str(catalog.named(location.partition(":")[2].lower()))
        if (location, companions) not in self._paths:
            self._paths[location, companions] = self._fetch(location, companions)
        return self._paths[location, companions]

    def file_in(self, folder: str, names: Sequence[str], companions: Companions) -> str:
        """Return the local path of the first of `names` that a folder on the hub has."""
        addresses = [f"{folder.rstrip('/')}/{name}" for name in names]
        # Asking for the others first would fail offline.
        for address in sorted(addresses, key=lambda each: not _earlier_copy(_from_hub(each))):
            with contextlib.suppress(Missing):
                path = self.local_file(address, companions)
                self.unchecked |= {folder} if address in self.unchecked else set()
                return path
        raise Missing(f"{folder}: has none of {', '.join(names)}; name the model's file")

    def _fetch(self, location: str, companions: Companions) -> str:
        source = _from_hub(location) if HUB_ADDRESS.fullmatch(location) else _from_url(location)
        copy = _earlier_copy(source)
        if not (copy and source.host in self._offline_hosts):
            try:
                return _retried(lambda: _with_its_files(source, companions))
            except Stopped:
                raise
            except Exception as error:  # each HTTP client has its own exception types
                # A server that answers with an error may have withdrawn or replaced the file.
                if not (copy and _is_unreachable(error)):
                    raise _refusal(location, error) from None
        log.warning("%s cannot be reached; using the copy from an earlier run", location)
        self._offline_hosts.add(source.host)
        self.unchecked.add(location)
        return copy


def _refusal(location: str, error: Exception) -> Error:
    # The hub's client blames the connection in its own error, whatever the cause was.
    is_wrapped = type(error).__name__ == "LocalEntryNotFoundError"
    said = str(_causes(error)[1] if is_wrapped and error.__cause__ else error)
    cause, step = " ".join(redaction.masked(said).split())[:300], "check the address"
    if HUB_ADDRESS.fullmatch(location) and _status(error) in (401, 403):
        step = "if it is gated or private, accept its terms on the hub and set HF_TOKEN"
    elif _is_unreachable(error):
        step = "no copy is cached, so check the address and the connection"
    kind = Missing if _status(error) == 404 else Error
    return kind(f"cannot download {location}: {cause}; {step}")


def _retried(fetch: Callable[[], str]) -> str:
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_WAIT_S),
        before_sleep=lambda _: log.info("The download failed, and is tried again"),
        reraise=True,
    )
    return retrying(fetch)


def _earlier_copy(source: _Source) -> str | None:
    """Return the cached model, if it and its weights are all there."""
    path = source.folder / source.name
    is_whole = path.is_file() and all(
        (path.parent / name).is_file() for name in graphs.weight_files(str(path))
    )
    return str(path) if is_whole else None


def _is_unreachable(error: BaseException) -> bool:
    """Whether no server answered. The two HTTP clients share only the names of such errors."""
    names = _kinds(error)
    return bool(re.search("Connect|Timeout|OfflineMode", names)) and "SSL" not in names


def _causes(error: BaseException) -> list[BaseException]:
    """List an error and its causes. The hub's client wraps any of them in one of its own."""
    return [error, *(_causes(error.__cause__) if error.__cause__ else ())]


def _kinds(error: BaseException) -> str:
    return " ".join(kind.__name__ for each in _causes(error) for kind in type(each).__mro__)


def _status(error: BaseException) -> int | None:
    responses = (getattr(each, "response", None) for each in _causes(error))
    return next((each.status_code for each in responses if each is not None), None)


def _may_pass(error: BaseException) -> bool:
    """Whether the error may be temporary, so that a retry is worthwhile."""
    status = _status(error)
    if status is None:
        is_final = isinstance(error, Error) or "OfflineMode" in _kinds(error)
        return isinstance(error, Exception) and not is_final
    return status in (408, 429) or status >= 500


def _with_its_files(source: _Source, companions: Companions) -> str:
    source.download(source.name)
    path = str(source.folder / source.name)
    for weights in graphs.weight_files(path):
        if posixpath.isabs(weights) or ".." in Path(weights).parts:
            raise Error(f"its weights are outside its folder, at {weights}")
        source.download(posixpath.join(posixpath.dirname(source.name), weights))
    for file in companions(PurePosixPath(source.name)):
        try:
            source.download(str(file))
        except Exception as error:
            if _status(error) not in (403, 404):  # a storage bucket answers 403 for a missing file
                raise
            if (withdrawn := source.folder / file).is_file():
                withdrawn.unlink()
    return path


def _from_hub(address: str) -> _Source:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    match = HUB_ADDRESS.fullmatch(address)
    assert match
    repository, revision, name = match[1], match[2] and unquote(match[2]), match[3]
    # Keep real files: the hub's cache uses symbolic links, which runtimes refuse for weights.
    folder = cache_folder("hub") / repository / quote(revision or "main", safe="")
    # The client warns about a missing token at every request, though a token is optional.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    def download(file: str) -> None:
        path = folder / file
        if path.is_file():
            # Check the copy here, because the client silently uses it after any error.
            etag = get_hf_file_metadata(hf_hub_url(repository, file, revision=revision)).etag
            if etag == _hub_etag(path, is_large=len(etag or "") == 64):
                return
        with writing_to(folder):
            hf_hub_download(
                repository, file, revision=revision, local_dir=folder, force_download=path.exists()
            )

    return _Source("the hub", name, folder, download)


def _hub_etag(path: Path, is_large: bool) -> str:
    """Compute the hash that the hub gives a file: SHA-256 for a large one, and git's otherwise."""
    if is_large:
        return file_digest(path)
    blob = b"blob %d\0" % path.stat().st_size + path.read_bytes()
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _from_url(url: str) -> _Source:
    parts = urlsplit(url)
    remote, _, name = parts.path.rpartition("/")
    place = redaction.without_password(urlunsplit(parts._replace(path=remote)))
    folder = cache_folder("downloads") / hashlib.sha256(os.fsencode(place)).hexdigest()[:16]
    name = posixpath.basename(unquote(name))

    def download(file: str) -> None:
        # Keep the model's path exactly as written, because a signature may cover it.
        path = parts.path if file == name else f"{remote}/{quote(file)}"
        downloads.download(urlunsplit(parts._replace(path=path)), folder / file)

    return _Source(parts.netloc, name, folder, download)
