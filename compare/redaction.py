"""Masks secrets in text that we did not write ourselves: logs, and other programs' errors.

config/secrets.py decides which values are secret, and registers each one here as it is read.
"""

import contextlib
import functools
import hashlib
import json
import logging
import re
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote, quote_plus

HIDDEN = "(hidden)"
VARIABLE = re.compile(r"\$\{(\w+)\}")
# A shorter value would match ordinary text all the time.
MIN_MASKED_LENGTH = 4
# A value shorter than this is replaced only where it is a whole word.
MIN_EMBEDDED_LENGTH = 8

# The second form of user information is a password with a slash in it, and not a port.
ADDRESS = re.compile(
    r"""://(?P<user>[^/\s]*@|[^/\s:]*:(?!\d+/)[^\s@]*@)?(?P<place>[^\s?'"<>]*)"""
    r"""(?P<query>\?[^\s'"<>]*[^\s'"<>:;,.)])?"""
)
_USER_FROM_VARIABLES = re.compile(r"(?:[\w.-]*:|\$\{\w+\}:)?\$\{\w+\}@")
_QUERY_FROM_VARIABLES = re.compile(r"\?(?:(?:[\w.-]+=)?\$\{\w+\}&?)+")
_SECRET_ASSIGNMENT = re.compile(r"((?:TOKEN|SECRET|PASSWORD|_KEY|APIKEY|_PAT)=)(?!\$)[^\s'\"]+")

_masks: dict[str, str] = {}  # what to show in place of each secret
_open_scopes = 0
_lock = threading.Lock()


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """Forget the registered secrets once no command or API call is running any more."""
    global _open_scopes
    with _lock:
        _open_scopes += 1
    try:
        yield
    finally:
        with _lock:
            _open_scopes -= 1
            if not _open_scopes:
                _masks.clear()
                _current_replacer.cache_clear()


def register(secret: str, shown: str = HIDDEN) -> None:
    """Mask a value from now on, also where it is quoted or only one of its words is echoed."""
    words = [word for word in secret.split() if len(word) >= MIN_EMBEDDED_LENGTH]
    with _lock:
        for text in (secret.strip(), secret.strip().lower(), *words):
            # A variable's name says more than "hidden" does, so it wins.
            is_new = text not in _masks or (_masks[text] == HIDDEN and VARIABLE.fullmatch(shown))
            if len(text) >= MIN_MASKED_LENGTH and is_new:
                _masks.update(dict.fromkeys(spellings(text), shown))
                _current_replacer.cache_clear()


def spellings(text: str) -> set[str]:
    """The ways in which a program may print a text: as it is, or escaped for some syntax."""
    in_an_address = (
        escape(text, safe="", errors="surrogateescape") for escape in (quote, quote_plus)
    )
    in_a_shell = text.replace("'", "'\"'\"'")
    return {text, json.dumps(text)[1:-1], repr(text)[1:-1], in_a_shell, *in_an_address}


def masked(text: str) -> str:
    """Replace the registered secrets in a text, and remove the credentials of its addresses."""
    with _lock:
        replace = _current_replacer()
    return _SECRET_ASSIGNMENT.sub(rf"\1{HIDDEN}", without_credentials(replace(text)))


def tail(text: str, length: int) -> str:
    """Return the end of a text, cut between words: half of a secret could no longer be masked."""
    return text if len(text) <= length else re.sub(r"^\S*\s?", "", text[-length - 1 :])


def without_credentials(text: str) -> str:
    """Remove the user, password and query of each address, unless they are only `${VAR}`s."""

    def public_part(address: re.Match[str]) -> str:
        user, query = address["user"] or "", address["query"] or ""
        user = user if _USER_FROM_VARIABLES.fullmatch(user) else ""
        query = query if _QUERY_FROM_VARIABLES.fullmatch(query) else ""
        return f"://{user}{address['place']}{query}"

    return ADDRESS.sub(public_part, text)


def without_password(text: str) -> str:
    """Remove only the user and password of each address."""

    def with_query(address: re.Match[str]) -> str:
        query = address["query"] or ""
        return without_credentials(address[0].removesuffix(query)) + query

    return ADDRESS.sub(with_query, text)


def replacer(replacements: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that makes all of the replacements in one pass, the longest first."""
    if not replacements:
        return str

    def pattern(text: str) -> str:
        is_short = len(text) < MIN_EMBEDDED_LENGTH
        return rf"(?<![^\W_]){re.escape(text)}(?![^\W_])" if is_short else re.escape(text)

    # Matching `${VAR}` first keeps a text that was masked before from being masked again.
    longest_first = sorted(replacements, key=len, reverse=True)
    regex = re.compile("|".join([VARIABLE.pattern, *map(pattern, longest_first)]))
    return functools.partial(regex.sub, lambda match: replacements.get(match[0], match[0]))


@functools.cache
def _current_replacer() -> Callable[[str], str]:
    return replacer(dict(_masks))


@functools.lru_cache(maxsize=1024)
def digest(key: str, secret: str) -> str:
    """Hash a hidden value, so that a change shows although the value is not stored.

    Shards that never meet must reach the same hash, so the salt is the key's name and is not
    random. To make up for that, the hash is slow to compute, and too short to confirm a guess at a
    long secret.
    """
    data, salt = (text.encode(errors="backslashreplace") for text in (secret, key))
    return hashlib.scrypt(data, salt=b"compare-perf " + salt, n=2**13, r=8, p=1, dklen=4).hex()


def logger(name: str) -> logging.Logger:
    """Return a logger whose messages are masked before any handler sees them."""
    log = logging.getLogger(name)
    log.addFilter(_mask_record)
    return log


def _mask_record(record: logging.LogRecord) -> bool:
    stack = traceback.format_exception(*record.exc_info) if record.exc_info else []
    record.msg = masked("\n".join([record.getMessage(), *map(str.rstrip, stack)]))
    record.args, record.exc_info = (), None
    return True
