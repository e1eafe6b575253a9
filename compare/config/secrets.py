"""Decides which parts of a config may be stored and shown. The rest is hidden.

A *concealed* Build or Model has `${VAR}` where the user wrote that, lacks its secrets, and keeps a
hash of each changed value in `hidden`. Only concealed ones are stored, shown or compared.
"""

import base64
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar
from urllib.parse import unquote

from compare import redaction
from compare.records.jobs import FILE_KEYS, Build, Model
from compare.redaction import HIDDEN, VARIABLE, without_credentials
from compare.worker.registry import KINDS

Config = TypeVar("Config", Build, Model)
Templates = dict[str, list[str]]  # by key: the texts with `${VAR}` that its value was made from

COMMAND_KEYS = ("extra_cmd", "health_cmd", "command", "extra_options", "compile_options")
ADDRESS_KEYS = ("name", "revision", "packages", "added_packages", "models_dir", "path")
WORD_KEYS = ("runtime", "precision")  # these only accept fixed words
OUR_WORDS = (*KINDS, "pytorch", "bf16", "fp16", "fp32")

# Runtime variables whose values are words. Numbers and paths are shown for any variable.
KNOWN_VARIABLES = re.compile(
    r"(ONEDNN|DNNL)_(MAX_CPU_ISA|CPU_ISA_HINTS|DEFAULT_FPMATH_MODE|VERBOSE)"
    r"|OMP_(NUM_THREADS|WAIT_POLICY|PROC_BIND|PLACES|SCHEDULE|STACKSIZE)|GOMP_CPU_AFFINITY"
    r"|KMP_(AFFINITY|BLOCKTIME|HW_SUBSET)|MKL_(CBWR|ENABLE_INSTRUCTIONS|THREADING_LAYER)"
    r"|OPENBLAS_CORETYPE|ATEN_CPU_CAPABILITY|TORCH_LOGS|PYTORCH_(CUDA_)?ALLOC_CONF"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_(MODULE_LOADING|DEVICE_ORDER)|CUBLAS_WORKSPACE_CONFIG"
    r"|OV_CPU_(DEBUG_LOG|DISABLE)|GLIBC_TUNABLES|MALLOC_CONF|PYTHONMALLOC|LANG|LC_ALL|TZ"
    r"|PATH|PYTHONPATH|(DY)?LD_LIBRARY_PATH|LD_PRELOAD"
)
# A name cannot prove that a value is harmless, but it can mark even a number as secret.
SECRET_NAME = re.compile(
    r"PASSW|SECRET|CREDENTIAL|AUTHORIZATION|(^|[_.-])(TOKEN|PASS|PIN|(API)?KEY|AUTH|PAT)($|[_.-])",
    re.IGNORECASE,
)
_NUMBER = r"[-+]?\d{1,12}(\.\d{1,12})?"
_PLAIN_VALUE = re.compile(
    rf"|{_NUMBER}([,-]{_NUMBER})*|true|false|yes|no|on|off|none|auto|all|default|cpu|gpu|npu"
    r"|debug|info|warning|error|ref|target",
    re.IGNORECASE,
)
_ONLY_VARIABLES = re.compile(r"((Bearer|Basic|Token) )?(\$\{\w+\}\W?)+", re.IGNORECASE)
_WORD = r"""(?P<value>"[^"]*"|'[^']*'|[^\s'";&|]+)"""
_ASSIGNMENT = re.compile(rf"""(?<![^\s'";&|(])(?P<name>[A-Z_][A-Z\d_]*|[a-z_]+_proxy)={_WORD}""")
_FLAG = re.compile(
    r"(?i)(?<![^\s'\"])(?P<name>--?[\w-]*(?:token|password|passwd|secret|api[_-]?key|auth)|-u|--user)"
    rf"(?:=| +)(?!-){_WORD}"
)
_HEADER = re.compile(
    r"(?i)(?P<name>authorization|-token|api-?key|cookie): *(?:(?:bearer|basic|token) )?"
    r"(?P<value>[^\s'\"]+)"
)


def templates_in(keys: Mapping[str, Any], inherited: Sequence[str] = ()) -> Templates:
    """Find the texts with `${VAR}` under each key, before they are expanded.

    `inherited` templates led to the file that holds the keys, so they may be part of any path.
    """
    return {
        key: [*filter(VARIABLE.search, _strings(value)), *inherited]
        for key, value in flattened(keys)
    }


def register_keys(keys: Mapping[str, Any]) -> None:
    """Have the secrets among a config's or an entry's keys masked wherever they are echoed."""
    for key, value in flattened(keys):
        texts = _strings(value)
        if key in COMMAND_KEYS and len(texts) > 1:  # a flag and its value are separate items
            texts = [shlex.join(texts)]
        for text in texts:
            if not (key in WORD_KEYS and os.path.expandvars(text).lower() in OUR_WORDS):
                _register_text(key, text)


def register_variables(variables: Mapping[str, str]) -> None:
    """Register the secrets in variables that no config lists, such as `extra_cmd`'s exports."""
    register_keys({"env": dict(variables)})


def register_inherited() -> None:
    """Register the credentials in our own environment, which every build inherits."""
    for name, value in os.environ.items():
        _register_addresses(value)
        if SECRET_NAME.search(name) and len(value) >= redaction.MIN_EMBEDDED_LENGTH:
            register_variables({} if is_path(value) else {name: value})


def concealed(config: Config) -> Config:
    """Return the form of a build or a model that is safe to store and to show."""
    if config.hidden is not None:
        return config
    hidden = {}

    def conceal(key: str, value: Any) -> Any:
        if key in WORD_KEYS or not value:
            return value
        safe = value
        if templates := config.templates.get(key):
            safe = map_strings(safe, unexpander(templates))
        if "." in key or key in COMMAND_KEYS + ADDRESS_KEYS:
            safe = map_strings(safe, lambda text: shown(key, text))
        if safe != value and key not in FILE_KEYS:  # a file's content identifies it
            hidden[key] = value_digest(key, value)
        return safe

    safe = map_keys(replace(config, templates={}), conceal)
    return replace(safe, hidden=hidden)


def value_digest(key: str, value: Any) -> str:
    return redaction.digest(key, repr(value))


def shown(key: str, text: str) -> str:
    """Return what may be shown of one text of a config. `key` is dotted, as for `--set`."""
    section, _, name = key.removeprefix("trace.").partition(".")
    if section in COMMAND_KEYS:
        return _shown_command(text)
    if section == "env":
        return _shown_variable(name, text)
    if section == "options" and SECRET_NAME.search(name) and not _ONLY_VARIABLES.fullmatch(text):
        return HIDDEN
    return without_credentials(text)


def unexpander(templates: Sequence[str]) -> Callable[[str], str]:
    """Return a function that puts `${VAR}` back into a text that was made from `templates`."""
    whole = {VARIABLE.sub(lambda m: os.environ.get(m[1], m[0]), each): each for each in templates}
    parts = {}
    for variable in (match for each in templates for match in VARIABLE.finditer(each)):
        value = os.environ.get(variable[1], "")
        as_a_path = os.path.normpath(os.path.expanduser(value.replace("\\", "/")))
        for form in (*redaction.spellings(value), as_a_path):
            if len(form) >= redaction.MIN_MASKED_LENGTH:
                parts[form] = variable[0]
    replace_parts = redaction.replacer(parts | {k: v for k, v in whole.items() if k.strip("./")})
    return lambda text: whole.get(text) or replace_parts(text)


def is_path(text: str) -> bool:
    """Whether a text is a path, or a list of paths, that begins in a folder of this machine."""

    def begins_here(path: str) -> bool:
        first = re.match(r"(?:[A-Za-z]:)?[/\\]?[^/\\]+", os.path.expanduser(path))
        if re.match(r"\$\{\w+\}(/|$)", path):
            return True
        return bool(first and re.search(r"[/\\]", path) and os.path.exists(first[0]))

    parts = list(filter(None, text.split(os.pathsep)))
    return bool(parts) and "://" not in text and all(map(begins_here, parts))


def flattened(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of a Build, a Model or a dict of their keys, each with its dotted key."""
    for name, value in (config if isinstance(config, Mapping) else vars(config)).items():
        if _is_section(prefix, name, value):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def map_keys(config: Any, change: Callable[[str, Any], Any], prefix: str = "") -> Any:
    """Copy a Build or a Model with `change(key, value)` in place of each of its values."""
    changed = {
        name: map_keys(value, change, f"{prefix}{name}.")
        if _is_section(prefix, name, value)
        else change(f"{prefix}{name}", value)
        for name, value in (config if isinstance(config, Mapping) else vars(config)).items()
    }
    return changed if isinstance(config, Mapping) else replace(config, **changed)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Copy nested lists, dicts and dataclasses with every string value changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)(map_strings(item, change) for item in value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **map_strings(own, change))
    return value


def _strings(value: Any) -> list[str]:
    if is_dataclass(value):
        return _strings(vars(value))
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _is_section(prefix: str, name: str, value: Any) -> bool:
    is_nested = isinstance(value, Mapping) or is_dataclass(value)
    return is_nested and f"{prefix}{name}" in ("options", "env", "trace", "trace.env")


def _shown_variable(name: str, value: str) -> str:
    if _ONLY_VARIABLES.fullmatch(value) or value.lower() in ("", "0", "1", "true", "false"):
        return value
    if address := re.fullmatch(r"(\w[\w+]*://[^/\s?]+)(/\S*)?(\?\S*)?", without_credentials(value)):
        # A webhook's secret is its path.
        has_a_path = VARIABLE.sub("", address[2] or "").strip("/")
        return f"{address[1]}/{HIDDEN}" if has_a_path else address[0]
    if SECRET_NAME.search(name):
        return value if os.path.isabs(value) and os.path.exists(value) else HIDDEN
    is_setting = _PLAIN_VALUE.fullmatch(value) or KNOWN_VARIABLES.fullmatch(name) or is_path(value)
    return without_credentials(value) if is_setting else HIDDEN


def _secrets_in_command(command: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Yield each variable, flag or header that holds a secret, with its value and what to show."""
    for match in (m for regex in (_ASSIGNMENT, _FLAG, _HEADER) for m in regex.finditer(command)):
        value = match["value"].strip("'\"")
        if re.match(r"\$|`", value) or (match["name"] in ("-u", "--user") and ":" not in value):
            continue  # the shell fills it in, or it is only a user's name
        # The shell also expands `$NAME`, as in PATH=/opt/bin:$PATH.
        braced = re.sub(r"\$(\w+)", r"${\1}", value)
        if match.re is _ASSIGNMENT:
            safe = _shown_variable(match["name"], braced)
        else:
            safe = braced if re.fullmatch(r"([\w.-]+:)?\$\{\w+\}|\d{1,3}", braced) else HIDDEN
        if safe != braced:
            yield match, value, safe


def _shown_command(command: str) -> str:
    hidden = {
        match[0]: match[0].removesuffix(match["value"]) + safe
        for match, _, safe in _secrets_in_command(command)
    }
    for secret in sorted(hidden, key=len, reverse=True):
        command = command.replace(secret, hidden[secret])
    return without_credentials(command)


def _register_text(key: str, text: str) -> None:
    is_command = key.removeprefix("trace.") in COMMAND_KEYS
    for name in re.findall(r"\$\{?(\w+)", text) if is_command else VARIABLE.findall(text):
        value = os.environ.get(name, "")
        _register_addresses(value)
        is_for_the_shell = key in ("extra_cmd", "health_cmd") or f"${{{name}}}" not in text
        is_setting = _shown_variable(name, value) == value
        if not (is_setting and (is_for_the_shell or _PLAIN_VALUE.fullmatch(value))):
            redaction.register(value, f"${{{name}}}")
            if "/" in value and "://" not in value:
                redaction.register(os.path.normpath(os.path.expanduser(value)), f"${{{name}}}")
    _register_addresses(text)
    if is_command:
        for _, value, safe in _secrets_in_command(text):
            redaction.register(value, safe)
    elif "." in key and HIDDEN in (safe := shown(key, text)):
        redaction.register(VARIABLE.sub(lambda m: os.environ.get(m[1], ""), text), safe)
        if safe != HIDDEN:
            redaction.register(without_credentials(text).removeprefix(safe.removesuffix(HIDDEN)))


def _register_addresses(text: str) -> None:
    """Register each address's password and query, which a client may print without the rest."""
    for address in redaction.ADDRESS.finditer(text):
        user, query = (address["user"] or "").removesuffix("@"), (address["query"] or "")[1:]
        values = (term.rpartition("=")[2] for term in query.split("&"))
        long_values = [each for each in values if len(each) >= redaction.MIN_EMBEDDED_LENGTH]
        as_a_header = base64.b64encode(os.fsencode(unquote(user))).decode()
        for secret in (user.partition(":")[2] or user, as_a_header, query, *long_values):
            if not VARIABLE.search(secret):
                redaction.register(secret)
                redaction.register(unquote(secret))
