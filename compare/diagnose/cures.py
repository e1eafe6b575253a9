"""Looks for the smallest change to the target's settings that removes a symptom."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from compare import redaction
from compare.diagnose.findings import ConfigKeys, Cure
from compare.diagnose.symptoms import MAX_PAIRS, Fails, Symptom, Unclear, measured
from compare.diagnose.trials import Trials
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import Worker
from compare.measure.session import Session
from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES, Build, Model, Role
from compare.records.results import ModelResult
from compare.records.rule import Rule
from compare.report.wording import settings as words
from compare.stats.search import minimise
from compare.worker.messages import Command, ListCandidates, WriteCode

log = redaction.logger(__name__)

Reply = TypeVar("Reply")

MAX_COSTLY = 3  # stop after this many cures that regress something else
STAYS = "the symptom stays"
PLAIN_KEYS, MAPS = ("precision", "threads", "streams"), ("options", "env")


def ask_unloaded(trials: Trials, role: Role, command: Command[Reply]) -> Reply:
    """Send a command to a worker that has loaded no model."""
    with (
        trials.runner(role, trials.job.models[role]) as runner,
        contextlib.closing(Worker(runner, StartOptions())) as worker,
    ):
        worker.wait_until_ready()
        return worker.ask("start", command)


@dataclass
class _NoCure(Exception):
    keys: ConfigKeys
    objection: str


class CureSearch:
    """Tries each candidate on the cut, which is quick, and then confirms it on the whole model."""

    def __init__(
        self, session: Session, symptom: Symptom, cut: Model, whole: Model, budget: Budget
    ):
        self._session, self._symptom, self._budget = session, symptom, budget
        self._cut, self._whole = cut, whole  # `whole` has the inputs that show the symptom
        self._trials, self._job = symptom.trials, symptom.trials.job
        self.tried: list[tuple[ConfigKeys, str]] = []
        self.untried = 0

    def find(self) -> Cure | None:
        """Return the first cure with which the whole model passes, or else the first cure."""
        costly: list[Cure] = []
        for keys in self._candidates():
            if len(costly) == MAX_COSTLY:
                break
            if not self._budget.allows():
                self.untried += 1
                continue
            try:
                cure = self._cure_from(keys)
            except _NoCure as no_cure:
                if not self._budget.allows():  # its trial was cut short, so it is not ruled out
                    self.untried += 1
                    continue
                log.info("%s: %s", words.in_brief(no_cure.keys), no_cure.objection)
                self.tried.append((no_cure.keys, no_cure.objection))
                continue
            if not cure.result.exit_code:
                return cure
            costly.append(cure)
        return next(iter(costly), None)

    def _candidates(self) -> list[ConfigKeys]:
        ref, target = (self._with_its_variables(role) for role in ROLES)
        try:
            listed = ask_unloaded(self._trials, "target", ListCandidates(self._cut.path))
        except SideFailed:  # loading the model crashed it
            listed = ask_unloaded(self._trials, "target", ListCandidates(None))
        every = [*_ways_back(ref, target), *listed.changes]
        return [
            keys
            for index, keys in enumerate(every)
            if _changes(target, keys) and keys not in every[:index]
        ]

    def _with_its_variables(self, role: Role) -> Build:
        """Return a build with the variables that its `extra_cmd` exports, as if they were `env`."""
        build = self._job.builds[role]
        return replace(build, env=self._session.started[role].variables | build.env)

    def _cure_from(self, keys: ConfigKeys) -> Cure:
        on_the_cut = functools.partial(self._objection, lambda: self._symptom_in(self._cut))
        on_the_whole = functools.partial(self._objection, self._fault_in_the_whole)
        if objection := on_the_cut(keys):
            raise _NoCure(keys, objection)
        narrow = self._narrowed(keys, on_the_cut)
        if objection := on_the_whole(narrow):
            # The whole model may need more items of the list than the cut does.
            if narrow == keys or on_the_whole(keys):
                raise _NoCure(narrow, objection)
            narrow = self._narrowed(keys, on_the_whole)
        with self._applied(narrow):
            result = self._measured(self._job.rule, MAX_PAIRS)
            code = ask_unloaded(self._trials, "target", WriteCode()).load
            measure = functools.partial(self._measured, pairs=MAX_PAIRS)
            objection = self._fault_in(result) or self._symptom.remains_in(result, measure)
        if objection or not self._budget.allows():
            raise _NoCure(narrow, objection)
        log.info("%s: cures it", words.in_brief(narrow))
        return Cure(_completed(self._job.builds["target"], narrow), code, result)

    def _narrowed(self, keys: ConfigKeys, objection: Callable[[ConfigKeys], str]) -> ConfigKeys:
        lists = [item for item in keys.get("options", {}).items() if isinstance(item[1], list)]
        if not lists:
            return keys
        option, names = lists[0]

        def will_do(rest: list[str]) -> bool:
            return self._budget.allows() and not objection({"options": {option: rest}})

        return {"options": {option: minimise(names, will_do)}}

    def _objection(self, look: Callable[[], str], keys: ConfigKeys) -> str:
        """Return why these keys are not a cure, or nothing if they are."""
        try:
            with self._applied(keys):
                return look()
        except (Unclear, Error) as error:
            return cause_of(str(error))

    def _applied(self, keys: ConfigKeys) -> contextlib.AbstractContextManager[None]:
        target = with_keys(self._job.builds["target"], keys)
        return self._session.with_target(target, self._job.settings)

    def _symptom_in(self, model: Model) -> str:
        return STAYS if self._symptom.seen_in(model) else ""

    def _fault_in_the_whole(self) -> str:
        """Check the whole model. A failure may need more calls than a measurement makes."""
        stays = self._symptom_in(self._whole) if isinstance(self._symptom, Fails) else ""
        return stays or self._fault_in(self._measured(self._job.rule.narrowed_to("outputs"), 1))

    def _measured(self, rule: Rule, pairs: int) -> ModelResult:
        job = replace(self._trials.job_of(self._whole), models=self._job.models, rule=rule)
        return measured(self._session, job, self._budget, pairs)

    def _fault_in(self, result: ModelResult) -> str:
        if result.error:
            return f"the whole model fails: {cause_of(result.error.message)}"
        must_match = self._symptom.name == "outputs" and result.outputs.verdict != "match"
        if must_match or result.outputs.verdict == "differ":
            return "the whole model's outputs do not match"
        if result.outputs.status == "unexplained":
            return "the whole model's outputs could not be checked"
        return ""


def with_keys(build: Build, keys: ConfigKeys) -> Build:
    changed = _completed(build, keys)
    for name in changed.keys() & MAPS:
        merged = getattr(build, name) | changed[name]
        changed[name] = {
            key: ",".join(value) if isinstance(value, list) else value
            for key, value in merged.items()
            if value is not None
        }
    unset = [name for name, value in keys.get("env", {}).items() if value is None]
    return replace(build, **changed, unset_env=[*build.unset_env, *unset])


def _changes(build: Build, keys: ConfigKeys) -> bool:
    return replace(with_keys(build, keys), unset_env=build.unset_env) != build


def _completed(build: Build, keys: ConfigKeys) -> ConfigKeys:
    """Return the keys, with each list extended by the items that the build already has."""

    def whole(key: str, value: object) -> object:
        if not isinstance(value, list):
            return value
        own = filter(None, map(str.strip, build.options.get(key, "").split(",")))
        return list(dict.fromkeys([*own, *value]))

    options = {key: whole(key, value) for key, value in keys.get("options", {}).items()}
    return keys | ({"options": options} if options else {})


def _ways_back(ref: Build, target: Build) -> Iterator[ConfigKeys]:
    """Yield changes that revert the target's settings to the ref's: one at a time, then all."""
    if ref.runtime != target.runtime:
        return
    every: ConfigKeys = {}
    for key in PLAIN_KEYS:
        if getattr(ref, key) != getattr(target, key):
            every[key] = getattr(ref, key)
            yield {key: every[key]}
    for name in MAPS:
        ours, theirs = getattr(target, name), getattr(ref, name)
        for key in ours | theirs:
            # a path is the build itself
            if ours.get(key) != theirs.get(key) and not key.endswith("PATH"):
                every.setdefault(name, {})[key] = theirs.get(key)
                yield {name: {key: theirs.get(key)}}
    yield every
