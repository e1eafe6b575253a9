"""The keys of a config and of a model's entry, and errors about them in plain words."""

import re
import shlex
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PositiveInt,
    ValidationError,
    model_validator,
)

from compare.config.commands import split_command
from compare.config.generations import generation_keys, generations
from compare.errors import Error, suggest
from compare.records.jobs import Generation, Model, is_python_file
from compare.records.metrics import METRICS
from compare.redaction import HIDDEN, masked
from compare.worker.registry import KINDS, WORKLOADS

RUNTIMES = tuple(KINDS)
PRECISIONS = ("f32", "f16", "bf16")
MAX_CPU = 8191
MAX_TOKENS = 2**20
MIN_RATE, MAX_RATE = 0.01, 100_000
_MODEL_ATTRIBUTES = frozenset(dir(Model("")))
_SIZE = r"\+?(\d+\.?\d*|\.\d+)"


def _runtime(text: str) -> str:
    spellings = {name.replace("_", "-"): name for name in RUNTIMES} | {"pytorch": "torch"}
    if text.lower().replace("_", "-") not in spellings:
        raise ValueError(f"'{text}' is unknown; {suggest(text, RUNTIMES)}")
    return spellings[text.lower().replace("_", "-")]


def _command_line(value: Any) -> Any:
    """Accept a command line as a string or as a list of arguments, and return a string."""
    text = shlex.join(map(str, value)) if isinstance(value, list) else value
    try:
        split_command(str(text or ""))
    except ValueError:
        raise ValueError("has a quote that is never closed; close it") from None
    return text


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"is not a regular expression ({error}); correct it") from None
    if not groups:
        raise ValueError("has no group; put the number's part in parentheses")
    return text


def _precision(text: str) -> str:
    name = text.lower().replace("fp", "f").replace("float", "f")
    if name not in PRECISIONS:
        raise ValueError(f"'{text}' is unknown; choose from {', '.join(PRECISIONS)}")
    return name


def _cpus(value: Any) -> list[int]:
    parts = map(str, value) if isinstance(value, list) else str(value).split(",")
    cpus: set[int] = set()
    for part in parts:
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_CPU:
            raise ValueError(f"'{part}' is not a CPU or a range of them; write them as 0,2,4-7")
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(cpus)


def _not_empty(text: str) -> str:
    """Refuse an empty path. Pydantic's own length check also refuses a name that is not UTF-8."""
    if not text:
        raise ValueError("is empty; give a model's path")
    return text


def _number(value: Any) -> Any:
    return "inf" if str(value).lower() == ".inf" else value  # as YAML spells it


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _size(value: Any) -> int | str:
    """Parse a whole number, or a range, which is returned as the text `MIN..MAX`."""
    match = re.fullmatch(r"\s*(\d{1,12})\s*(?:\.\.\s*(\d{1,12})\s*)?", str(value))
    if not match:
        raise ValueError(
            f"should be an integer or a range such as 8..256, not {masked(repr(value)):.60}"
        )
    least, most = int(match[1]), int(match[2] or match[1])
    if least > most:
        raise ValueError(f"the range {value} is empty; write it as {most}..{least}")
    return least if least == most else f"{least}..{most}"


def _shape(value: Any) -> int | str | list[int | str]:
    return list(map(_size, value)) if isinstance(value, list) else _size(value)


def _share(value: Any) -> Any:
    match = re.fullmatch(rf"\s*{_SIZE}\s*%\s*", str(value))
    return float(match[1]) / 100 if match else value


def _terms(value: Any) -> Any:
    return value if isinstance(value, dict) else {"error": value}


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


OptionText = Annotated[str, BeforeValidator(_joined)]
Words = Annotated[list[str], BeforeValidator(_listed)]
CommandLine = Annotated[str | None, BeforeValidator(_command_line)]
Shapes = dict[str, Annotated[int | str | list[int | str], PlainValidator(_shape)]]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


def _refuse_unknown_keys(data: Any, known: list[str]) -> None:
    if not isinstance(data, dict):
        raise ValueError("expected lines of `key: value`")
    for key in data:
        if key not in known:
            raise ValueError(f"unknown key '{key}'; {suggest(str(key), known)}")


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        _refuse_unknown_keys(data, list(cls.model_fields))
        return data


def split_function(text: str) -> tuple[str, str | None]:
    """Split `FILE.py:FUNCTION`. Any other text is returned whole, with no function."""
    match = re.fullmatch(r"(.+\.py):([^\W\d][\w.]*)", text.strip(), re.IGNORECASE)
    return (match[1], match[2]) if match else (text, None)


def _names_a_function(text: str) -> str:
    if not split_function(text)[1]:
        raise ValueError(f"'{text}' names no function; write it as FILE.py:FUNCTION")
    return text


class InputKeys(Keys):
    range: tuple[float, float] | None = None
    value: Annotated[float | str | list[Any] | None, Field(union_mode="left_to_right")] = None

    @model_validator(mode="after")
    def _one_rule(self) -> "InputKeys":
        if (self.range is None) == (self.value is None):
            raise ValueError("give either `range: [LOW, HIGH]` or `value: V`")
        if self.range and not self.range[0] <= self.range[1]:
            raise ValueError("the range must be [LOW, HIGH]")
        return self


class ToleranceKeys(Keys):
    error: Annotated[float, BeforeValidator(_number), Field(ge=0)] | None = None
    cosine: Share | None = None
    top1: Share | None = None
    kl: Annotated[float, BeforeValidator(_number), Field(ge=0)] | None = None
    score: Annotated[float, BeforeValidator(_share), Field(ge=0)] | None = None


class GenerateKeys(Keys):
    prompt_tokens: Annotated[int, Field(ge=1, le=MAX_TOKENS)] = 128
    prompt: Annotated[str, Field(min_length=1)] | None = None
    new_tokens: Annotated[int, Field(ge=2, le=MAX_TOKENS)] = 32

    @model_validator(mode="after")
    def _one_prompt(self) -> "GenerateKeys":
        if self.prompt and "prompt_tokens" in self.model_fields_set:
            raise ValueError("a `prompt` has its own length; remove `prompt_tokens`")
        return self


class ModelKeys(Keys):
    path: Annotated[str, AfterValidator(_not_empty)]
    name: str | None = None
    shapes: Shapes | None = None
    inputs: dict[str, InputKeys] | str | list[str] | None = None
    generate: Annotated[GenerateKeys, BeforeValidator(generation_keys)] | None = None
    expected: Words | None = None
    tolerance: Annotated[ToleranceKeys, BeforeValidator(_terms)] | None = None
    score: Annotated[str, AfterValidator(_names_a_function)] | None = None
    check_outputs: bool | None = None
    function: str | None = None
    threshold: dict[str, str] | str | None = None
    tags: Words | None = None
    requires: Words | None = None
    device: str | None = None
    threads: PositiveInt | None = None
    options: dict[str, OptionText] | None = None
    extra_options: CommandLine = None
    custom_ops: Words | None = None
    share: Share | None = None
    rate: Annotated[float, Field(ge=MIN_RATE, le=MAX_RATE, allow_inf_nan=False)] | None = None
    workload_keys: dict[str, Any] = {}  # the keys that the registry of workloads adds

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        added = [k for keys in WORKLOADS.values() for k in keys if k not in _MODEL_ATTRIBUTES]
        _refuse_unknown_keys(data, [*(k for k in cls.model_fields if k != "workload_keys"), *added])
        own = {key: value for key, value in data.items() if key in added and value is not None}
        rest = {key: value for key, value in data.items() if key not in added}
        path, function = split_function(str(data.get("path")))
        if function:
            rest |= {"path": path, "function": function}
        return rest | {"workload_keys": own} if own else rest

    @property
    def is_function(self) -> bool:
        return is_python_file(self.path)

    @property
    def generation(self) -> Generation | None:
        row = self.generate
        return Generation(row.prompt_tokens, row.new_tokens, row.prompt) if row else None


def rows_of(entry: Any) -> list[Any]:
    """Return an entry for each item of its `generate` or of its `shapes`, where that is a list."""
    if isinstance(entry, dict) and entry.get("generate"):
        return [entry | {"generate": each} for each in generations(entry["generate"])]
    if isinstance(entry, dict) and isinstance(entry.get("shapes"), list) and entry["shapes"]:
        return [entry | {"shapes": shapes} for shapes in entry["shapes"]]
    return [{"path": entry} if isinstance(entry, str) else entry]


class PatternKeys(Keys):
    pattern: Annotated[str, AfterValidator(_pattern)]
    unit: str | None = None


class TraceKeys(Keys):
    bin_folder: str | None = None
    env: Annotated[dict[str, str], BeforeValidator(lambda value: value or {})] = {}
    command: CommandLine = None


class BuildKeys(Keys):
    runtime: Annotated[str, AfterValidator(_runtime)] | None = None
    name: str | None = None
    revision: str | None = None
    packages: Words | None = None
    python: str | None = None
    bin_folder: str | None = None
    device: str | None = None
    threads: PositiveInt | None = None
    streams: PositiveInt | None = None
    cpus: Annotated[list[int], BeforeValidator(_cpus)] | None = None
    precision: Annotated[str, AfterValidator(_precision)] | None = None
    options: dict[str, OptionText | None] | None = None
    provider_library: str | None = None
    custom_ops: Words | None = None
    env: dict[str, str | None] | None = None
    extra_cmd: str | None = None
    health_cmd: str | None = None
    compile_options: CommandLine = None
    extra_options: CommandLine = None
    command: CommandLine = None
    format: str | None = None
    metrics: dict[str, PatternKeys] | None = None
    trace: TraceKeys | None = None
    extends: Words | None = None
    models_dir: str | None = None
    models: Annotated[list[Any], BeforeValidator(_listed)] | None = None


Schema = TypeVar("Schema", bound=Keys)


def validate(schema: type[Schema], data: Any, origin: str) -> Schema:
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        # A union reports one error per member. The deepest error is about the intended member.
        problem = max(error.errors(), key=lambda each: len(each["loc"]))
    keys = [str(part) for part in problem["loc"] if not re.search(r"\[|^constrained-", str(part))]
    where = f"{origin}: {'.'.join(keys)}" if keys else origin
    if problem["type"] == "value_error":
        raise Error(f"{where}: {problem['ctx']['error']}")
    if problem["type"] == "missing":
        raise Error(f"{where}: is missing; add it")
    given = HIDDEN if "env" in keys else f"{masked(repr(problem['input'])):.60}"
    raise Error(f"{where}: {_wanted(problem['type'], problem['msg'])}, not {given}")


def _wanted(kind: str, message: str) -> str:
    """Say in a user's words what pydantic wanted of a value."""
    if kind.startswith("date_"):
        return "should be a date, written as YYYY-MM-DD"
    wanted = message.split(", unable")[0].replace("Input should", "should")
    wanted = wanted.replace("valid dictionary", "map of `key: value`").replace("a valid ", "a ")
    return wanted.replace("a integer", "an integer")


def size_of_change(name: str, text: str, origin: str) -> float:
    """Parse a threshold or limit: a percentage for a ratio, and a number for a difference."""
    metric = METRICS[name]
    if metric.is_exact and re.fullmatch(r"\s*0\s*%?\s*", str(text)):
        return 0.0
    if metric.scale == "ratio":
        return percentage(text, origin)
    match = re.fullmatch(rf"\s*{_SIZE}\s*", str(text))
    if not match or float(match[1]) == 0:
        raise Error(
            f"{origin}: '{text}' is not a number above zero; {name} is in {metric.unit}, "
            f"so write it as in {metric.threshold:g}"
        )
    return float(match[1])


def percentage(text: str, origin: str) -> float:
    match = re.fullmatch(rf"\s*{_SIZE}\s*%\s*", str(text))
    if not match or float(match[1]) == 0:
        raise Error(f"{origin}: '{text}' is not a percentage above zero; write it as in 3%")
    return float(match[1]) / 100
