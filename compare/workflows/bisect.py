"""Finds the release or commit that a regression came in with.

Every comparison is an ordinary run in a folder of its own, which is all that resuming needs.
"""

import json
import math
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol

from compare import redaction
from compare.config.builds import BuildSource, Config
from compare.errors import Error, Exit, Stopped
from compare.records.bisection import Bisection, Step
from compare.records.jobs import Role
from compare.records.metrics import METRICS, SLOW_REQUESTS, blames_nodes, is_exact
from compare.records.results import Comparison
from compare.report.commands.bisection import short
from compare.report.wording import sentences, text, unchecked
from compare.stats.search import Level, find_steps
from compare.store.folder import RunFolder
from compare.store.ownership import BISECTION, refuse_foreign_files
from compare.workflows.run.execute import run
from compare.workflows.run.request import RunRequest
from compare.workflows.run.resume import NotResumable

log = redaction.logger(__name__)

MIN_THRESHOLD = 0.01
UNEXPLAINED = 0.4  # if a step leaves more than this fraction of the change, there were several


class Line(Protocol):
    """Builds in order, from the good end to the bad."""

    labels: list[str]
    titles: dict[str, str]

    def config(self, label: str) -> Config: ...


def bisect(
    line: Line, request: RunRequest, folder: Path, arguments: object, resume: bool
) -> tuple[Bisection, Comparison]:
    """Run a bisection. Also return the comparison of the step found, or else of the two ends."""
    with RunFolder.locked(folder) as own:
        _begin(own, [line.labels[0], line.labels[-1], arguments], resume)
        search = _Search(line, request, folder)
        shown = search.run()
        found = search.found
        found.titles = {k: v for k, v in line.titles.items() if k in _mentioned(found)}
        own.write("bisect.json", json.dumps(asdict(found), indent=1) + "\n")
    return found, shown


def _begin(folder: RunFolder, arguments: object, resume: bool) -> None:
    path, now = folder.path / ".arguments", json.dumps(arguments, default=str, sort_keys=True)
    now = redaction.digest("bisect", now)  # --set may hold a secret
    refuse_foreign_files(folder.path, BISECTION)
    if folder.holds_a_run or (path.exists() and not resume):
        raise Error(f"{folder.path}: is taken; choose another folder with -o, or --resume it")
    if path.exists() and path.read_text() != now:
        raise Error(f"{folder.path}: was begun with other arguments; use those, or another -o")
    folder.write(path.name, now, durable=True)


def _mentioned(found: Bisection) -> set[str]:
    ends = (label for step in found.steps for label in (step.last_good, step.first_bad))
    return {found.ref, found.target, *found.tested, *found.skipped, *ends}


class _Search:
    def __init__(self, line: Line, request: RunRequest, folder: Path) -> None:
        self.line, self.request, self.folder = line, request, folder
        self.found = Bisection(line.labels[0], line.labels[-1])
        self.whole = 0.0  # the change between the ends, on its metric's scale

    def run(self) -> Comparison:
        found, labels = self.found, self.line.labels
        log.info("Confirming the two ends, with %d builds between them", len(labels) - 2)
        ends, _ = self._compare(found.ref, found.target, "ends")
        if not self._choose_symptom(ends):
            return ends
        steps = [self._confirm(low, high) for low, high in find_steps(len(labels), self._level)]
        # Report the earliest step that is at least half as large as the largest.
        sure = [each for each in steps if each[0].confirmed] or steps
        largest = max(self._part(step) for step, _ in sure)
        step, shown = next(
            each for each in sure if self._part(each[0]) >= min(largest, largest / 2)
        )
        found.steps = [each for each, _ in sure]
        found.last_good, found.first_bad = step.last_good, step.first_bad
        found.untested = step.untested
        confirmed = sum(each.confirmed for each in found.steps)
        found.several_steps = confirmed > 1 or self._part(step) < 1 - UNEXPLAINED
        return shown

    def _choose_symptom(self, ends: Comparison) -> bool:
        """Narrow the request to the worst model and its symptom.

        Return False if nothing regressed.
        """
        found, request = self.found, self.request
        worst = next((m for m in ends.models if m.exit_code == Exit.REGRESSED), None)
        if ends.run.builds["target"].error and not ends.run.builds["ref"].error:
            found.symptom, model_id = "start", ends.run.model_ids[0]
        elif worst is None:
            return False
        else:
            faults = ["failure"] if worst.error else worst.because
            preferred = ("outputs", worst.main, *filter(blames_nodes, faults), *faults)
            found.symptom = next(each for each in preferred if each in faults)
            found.model, model_id = worst.name, worst.id
        rule, settings = request.rule.narrowed_to("outputs"), request.settings
        if worst and found.symptom in METRICS:
            result = worst.metrics[found.symptom]
            if result.estimate is None:
                raise Error(f"{found.symptom} rose from zero, which has no ratio; gate another")
            found.ratio, found.difference = result.ratio, result.difference
            self.whole = result.estimate.change
            # Sample each build until it clearly has little of the change, or clearly has some.
            least = 0.0 if is_exact(found.symptom) else MIN_THRESHOLD
            rule = request.rule.narrowed_to(found.symptom, max(least, abs(self.whole) / 4))
        else:  # one pair shows a failure or a changed output
            settings = replace(settings, max_pairs=1)
        choice = replace(request.choice, only=model_id)
        # An option that one end knows may be unknown to two builds between them.
        self.request = replace(
            request, choice=choice, rule=rule, settings=settings, checks_options=False
        )
        log.info("Following %s", " of ".join(filter(None, [found.symptom, found.model])))
        return True

    def _level(self, index: int) -> Level | None:
        label = self.line.labels[index]
        try:
            level = self._read(self._compare(self.found.ref, label, "candidate")[0])
        except (Stopped, NotResumable):
            raise
        except Error as error:
            self.found.skipped[label] = text.shortened(text.one_line(str(error)), 300)
            log.info("Skipping %s: %s", short(label), self.found.skipped[label])
            return None
        self.found.tested[label] = round(level.part, 3)
        log.info("%s has %s of the change", short(label), f"{level.part:z.0%}")
        return level

    def _read(self, comparison: Comparison) -> Level:
        """Return how much of the symptom a build has. Raise Error if another fault hides it."""
        symptom, broken = self.found.symptom, comparison.run.builds["target"].error
        if symptom == "start":
            return Level(bool(broken))
        if broken:
            raise Error(f"does not start: {broken}")
        (model,) = comparison.models
        if model.record.was_disrupted:
            raise Stopped(sentences.failure(model))
        if symptom == "failure" and (not model.error or model.error.side == "target"):
            return Level(bool(model.error))
        if model.error or not model.metrics:
            raise Error(sentences.outcome(model, comparison.main))
        if symptom == "outputs":
            for check in model.not_made:  # an absence of evidence does not make a build good
                raise Error(f"{check.name} not checked: {unchecked.why(check, model)}")
            return Level(model.outputs.verdict == "differ")
        if symptom == SLOW_REQUESTS and model.has_no_slow_request:
            return Level(0.0)
        result = model.metrics.get(symptom or "")
        if not (found := result and result.estimate):
            raise Error(f"has no {symptom}")
        return Level(found.change / self.whole, (found.error or 0) / abs(self.whole))

    def _confirm(self, low: int, high: int) -> tuple[Step, Comparison]:
        good, bad = self.line.labels[low], self.line.labels[high]
        log.info("Comparing %s with %s", short(good), short(bad))
        comparison, name = self._compare(good, bad, "step")
        symptom = self.found.symptom or ""
        result = next((m.metrics[symptom] for m in comparison.models if symptom in m.metrics), None)
        step = Step(
            last_good=good,
            first_bad=bad,
            untested=self.line.labels[low + 1 : high],
            ratio=result.ratio if result else None,
            confirmed=comparison.exit_code == Exit.REGRESSED,
            run=name,
            difference=result.difference if result else None,
        )
        return step, comparison

    def _part(self, step: Step) -> float:
        """Return the fraction of the whole change that a step holds."""
        change = math.log(step.ratio) if step.ratio else step.difference
        return 1.0 if change is None else change / self.whole

    def _compare(self, ref: str, target: str, kind: str) -> tuple[Comparison, str]:
        name = re.sub(r"[^\w.+-]", "_", f"{kind}-{short(ref)}-{short(target)}")
        is_speed = kind == "step" and blames_nodes(self.found.symptom)
        settings = replace(self.request.settings, nodes="all" if is_speed else "none")
        builds: dict[Role, BuildSource | Config] = {
            "ref": self.line.config(ref),
            "target": self.line.config(target),
        }
        request = replace(self.request, builds=builds, settings=settings)
        # Resuming a finished run checks its builds and models, and measures only what has changed.
        result, _ = run(
            request.with_options(
                output_dir=self.folder / name, resume=True, progress=kind == "ends"
            )
        )
        assert isinstance(result, Comparison)
        return result, name
