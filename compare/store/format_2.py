"""Migrates a run of format 2 to format 3."""

import re
from typing import Any

from compare.parsers.trtexec import release_of

Json = dict[str, Any]

SAME = "its files, settings and builds are the same on both sides"
UNIMPLEMENTED = "no build implements it"
_TOLERANCES = {"least_cosine": "min_cosine", "least_top1": "min_top1", "most_kl": "max_kl"}
_MISMATCHES = {"missing": "missing", "extra": "extra", "shape": "shape", "strings": "strings"}
_MISMATCHES |= {"lost an infinity": "lost infinity", "new NaN": "new NaN"}
# The first release gave random values to inputs with these names, which now get a length or a rate.
_GUESSED_OTHERWISE = re.compile(
    r"(?!max|min)(.*[\W_])?(seq)?len(s|gths?)?|sr|sampl(e|ing)_rate|(.*_)?(scales?|speed|temperature)"
)


def migrated_run(run: Json) -> Json:
    rule = _renamed(run["rule"], {"insisted": "overridden"})
    for build in run["builds"].values():
        # Format 2 identified a build only by a checksum of its runtime's libraries. A tool had
        # none, so a run of a tool cannot be resumed.
        if build.get("libraries"):
            build["unrecorded"] = ["files (", "package ", "variable "]
    # Only the length of a shard's whole list was stored.
    suite = f"{rule.get('models')} models" if run.get("shards", 1) > 1 else None
    return run | {"rule": rule, "suite": suite}


def migrated_record(record: Json) -> Json:
    record = _renamed(record, {"answers": "saved_outputs"})
    record["models"] = {role: _model(model) for role, model in record["models"].items()}
    if outputs := record.get("outputs"):
        record["outputs"] = outputs = _renamed(outputs, _TOLERANCES | {"words": "tokens"})
        for holder in [*outputs["errors"], outputs.get("tokens") or {}]:
            if holder.get("mismatch"):
                holder["mismatch"] = _mismatch(holder["mismatch"])
        outputs["errors"] = list(map(_output_error, outputs["errors"]))
    for saved in record.get("saved_outputs", {}).values():
        for scatter in (each for case in saved["scatter"].values() for each in case.values()):
            scatter |= {key: {"error": error} for key, error in scatter.items()}
    if skipped := record.get("skipped"):
        lacking = skipped.removeprefix("this host lacks ").split(", ")
        record |= (
            {"skipped": "same"} if skipped == SAME else {"skipped": "requires", "lacking": lacking}
        )
    for failure in record.get("failures", []):
        if request := failure.get("request"):
            failure["own_message"] = failure["message"].removeprefix(f"on the request {request}: ")
        failure["is_caused_by_model"] = not (
            failure.get("hit_limit") or failure["stage"] in ("log", "start")
        )
        failure.setdefault(
            "is_crash", "killed by" in failure["message"] and not failure.get("hit_limit")
        )
    return record | {"is_outdated_side": _had_other_work(record)}


def _renamed(data: Json, names: dict[str, str]) -> Json:
    return {names.get(key, key): value for key, value in data.items()}


def _model(model: Json) -> Json:
    ranges = [_renamed(each, {"least": "min", "most": "max"}) for each in model.get("ranges", [])]
    return _renamed(model, _TOLERANCES) | {"ranges": ranges}


def _output_error(error: Json) -> Json:
    """Convert the one measure of noise that format 2 had. It made every run that it could."""
    noise = {"scatter": error.get("scatter"), "rounding": error.get("own_error")}
    measures = {key: {} if size is None else {"error": size} for key, size in noise.items()}
    return error | measures | {"is_examined": True}


def _mismatch(sentence: str) -> Json:
    """Parse a sentence such as "at token 3, has the shape [1, 2], not [1, 3]"."""
    at_token = re.match(r"at token ([\d,]+), ", sentence)
    step = int(at_token[1].replace(",", "")) - 1 if at_token else 0
    rest = sentence[at_token.end() :] if at_token else sentence
    kind = next(kind for words, kind in _MISMATCHES.items() if words in rest)
    found, *wanted = ([*map(int, re.findall(r"\d+", s))] for s in re.split(", not | of ", rest))
    return {"kind": kind, "found": found, "wanted": next(iter(wanted), []), "step": step}


def _had_other_work(record: Json) -> bool:
    """Whether the first release fed or ran the model differently from today's release."""
    if record.get("metrics_version") != 1:
        return False
    # The first release left trtexec 11 at its own defaults, which time less work.
    releases = (
        release_of(f"TensorRT {e.get('version')}") for e in record.get("effective", {}).values()
    )
    given = [model.get("inputs") for model in record["models"].values()]
    guessed = [
        each
        for each in record.get("inputs", [])
        if not any(isinstance(own, str) or each["name"] in (own or {}) for own in given)
    ]
    return any((release or (0, 0)) >= (11, 0) for release in releases) or any(
        each["dtype"] == "str" or _GUESSED_OTHERWISE.fullmatch(each["name"].lower())
        for each in guessed
    )
