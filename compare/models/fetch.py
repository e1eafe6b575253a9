"""Brings a model from an address to a local file."""

import hashlib
import logging
import os
import posixpath
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from compare.config.cache import cache_folder, writing_to
from compare.config.model_lists import is_address
from compare.errors import Error, Stopped, suggest
from compare.models import builtin, graphs
from compare.models.checking import Missing
from compare.models.decoders import folders

log = logging.getLogger(__name__)

ATTEMPTS, FIRST_WAIT_S = 4, 1.0  # each wait is twice the last
HUB_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@([^/]+))?/(.+)", re.IGNORECASE)

Download = Callable[[str], str]  # from a file's name at the source, to its local path


def check_address(address: str, origin: str) -> None:
    scheme, _, rest = address.partition(":")
    scheme = scheme.lower()
    if scheme == "builtin" and rest.lower() not in builtin.NAMES:
        raise Error(f"{origin}: no built-in model '{rest}'; {suggest(rest, builtin.NAMES)}")
    if scheme == "hf" and not HUB_ADDRESS.fullmatch(address):
        raise Error(f"{origin}: {address} names no file; write hf://ORG/REPO/PATH/model.onnx")
    if scheme not in ("builtin", "hf", "http", "https"):
        raise Error(f"{origin}: cannot fetch {address}; use http, https or hf, or download it")


def local_file(location: str, is_decoder: bool = False) -> str:
    """A decoder comes with those of its configs and tokenizers that are there."""
    if not is_address(location):
        return location
    if location.lower().startswith("builtin:"):
        return str(builtin.named(location.partition(":")[2].lower()))
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_WAIT_S),
        before_sleep=lambda _: log.info("The download failed, and is tried again"),
        reraise=True,
    )
    try:
        source = _from_hub if HUB_ADDRESS.fullmatch(location) else _from_url
        return retrying(lambda: _with_its_files(*source(location), is_decoder))
    except Stopped:
        raise
    except Exception as error:  # each client has its own family of errors
        cause = " ".join(str(error).split())[:300]
        raise (Missing if _status(error) == 404 else Error)(
            f"cannot download {location}: {cause}; check the address"
        ) from None


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _may_pass(error: BaseException) -> bool:
    """Whether the fault may be the network's or the server's, and gone in a moment."""
    status = _status(error)
    if status is None:
        return isinstance(error, Exception) and not isinstance(error, Error)
    return status in (408, 429) or status >= 500


def _with_its_files(name: str, download: Download, is_decoder: bool) -> str:
    path = download(name)
    for weights in graphs.weight_files(path):
        if posixpath.isabs(weights) or ".." in Path(weights).parts:
            raise Error(f"its weights are outside its folder, at {weights}")
        download(posixpath.join(posixpath.dirname(name), weights))
    for file in folders.files_to_fetch(PurePosixPath(name)) if is_decoder else ():
        try:
            download(str(file))
        except Exception as error:
            if _status(error) not in (403, 404):  # a bucket forbids what it does not have
                raise
    return path


def _from_hub(address: str) -> tuple[str, Download]:
    from huggingface_hub import hf_hub_download

    match = HUB_ADDRESS.fullmatch(address)
    assert match
    repository, revision, name = match.groups()
    # Real files and not the hub cache's links, which runtimes refuse for external weights.
    folder = cache_folder("hub") / repository / quote(revision or "main", safe="")
    # A token is optional, and the client asks for one at every request.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    def download(file: str) -> str:
        if (folder / file).is_file() and not os.access(folder, os.W_OK):
            return str(folder / file)  # the client could not record that it is up to date
        with writing_to(folder):
            return str(hf_hub_download(repository, file, revision=revision, local_dir=folder))

    return name, download


def _from_url(url: str) -> tuple[str, Download]:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    parts = urlsplit(url)
    remote, name = posixpath.split(parts.path)
    key = hashlib.sha256(urlunsplit(parts._replace(path=remote)).encode()).hexdigest()[:16]
    folder = cache_folder("downloads") / key

    def download(file: str) -> str:
        address = urlunsplit(parts._replace(path=f"{remote}/{quote(file)}"))
        target = folder / file
        # pooch writes to a temporary name first, so a file in the cache is always whole.
        if not target.exists():
            log.info("Downloading %s", file)
            with writing_to(target.parent):
                pooch.retrieve(address, None, fname=target.name, path=target.parent)
        return str(target)

    return posixpath.basename(unquote(name)), download
