"""Follows one model's symptom from the inputs that show it, through a cut, to a cure."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from compare import redaction
from compare.diagnose.culprit import CulpritSearch
from compare.diagnose.cures import CureSearch, ask_unloaded
from compare.diagnose.cuts.opening import open_source
from compare.diagnose.findings import Cut, Evidence, Repro
from compare.diagnose.generation_steps import likely_steps, logits_fault
from compare.diagnose.shrinking import Shrinker, size_of
from compare.diagnose.symptoms import Differs, Fails, Symptom, Unclear, Worse
from compare.diagnose.trials import (
    CannotCut,
    Piece,
    Trials,
    feeds_behind,
    loaded,
    stream_of,
    with_requests,
)
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import WorkerRunner
from compare.measure.schedule.loading import started
from compare.measure.session import Session
from compare.measure.workloads.base import workload_of
from compare.models.arrays import Arrays
from compare.models.graphs import copy_with_links, read_graph
from compare.models.stream import Stream
from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES, Job, Model, Role
from compare.records.metrics import SLOW_REQUESTS
from compare.records.samples import Input
from compare.report.wording.text import counted
from compare.stats.output_verdicts import ROUNDING, min_fault, worst_fault
from compare.worker.messages import WriteCode

log = redaction.logger(__name__)

SHRINKING_SHARE = 0.6  # the share of the time left for shrinking; the cure gets the rest
# Call counts, and a time limit, for a late failure.
LATE_CALLS = (3, 100, 2000)
LATE_S = 10
# A cut has hung after 10 s plus 20 times the ref's start.
HUNG_S = 10
HUNG_FACTOR = 20
MAX_REQUESTS = 256
MAX_REQUEST_BYTES = 256 * 2**20

Attempt = tuple[list[Arrays], int]  # the requests, and how many calls to make


class Diagnoser:
    """Shrinks a failing model, searches for a workaround, and records both in `found`."""

    def __init__(self, session: Session, job: Job, found: Repro, budget: Budget) -> None:
        self._session, self._found, self._budget = session, found, budget
        source = open_source(job.models["target"].path)
        self._trials = Trials(job, session.launchers, source, session.folder)

    def follow(self, suspects: Sequence[str], must_keep: bool) -> Path | None:
        """Diagnose the model. Return the folder of the cut, if a cut shows the symptom.

        `suspects` are the nodes to start from, likeliest first. With `must_keep`, a cut has to
        keep one of them.
        """
        found, symptom = self._found, self._symptom()
        is_whole = workload_of(self._trials.job).calls_stand_alone
        try:
            feeds = self._feeds_that_show(symptom) if is_whole else self._step_that_shows(symptom)
        except SideFailed as failed:
            cause = cause_of(str(failed))
            raise Error(f"the ref no longer runs {found.model.name}: {cause}") from None
        whole = with_requests(Path(self._trials.job.models["target"].path), feeds, self._folder())
        pieces = self._shrunk(symptom, feeds, suspects, must_keep)
        # Also try a larger cut, since the smallest may have passed its quick trial by chance.
        tries: list[Piece | None] = [*pieces[-1:], *pieces[len(pieces) // 2 : -1][:1]]
        for piece in tries if must_keep else [*tries, None]:
            if cut := self._proven(symptom, piece, feeds):
                assert found.cut
                found.code = {role: self._code(role) for role in ROLES}
                self._find_cure(symptom, cut, whole)
                return Path(cut.path).parents[len(PurePath(found.cut.file).parts) - 1]
        if pieces:
            found.unproven = f"a cut of {counted(size_of(pieces[-1].outline), 'node')}"
        elif not must_keep and self._shows(symptom, feeds):
            found.unproven = "the model's own file, though no copy of it,"
        return None

    def _symptom(self) -> Symptom:
        model, name, trials = self._found.model, self._found.symptom, self._trials
        if name == "failure":
            assert model.error
            return Fails(trials, model.error)
        outputs = model.record.outputs
        if name == "outputs" and outputs and (logits := logits_fault(trials, outputs)):
            return Differs(trials, *logits, calls=1)
        if name == "outputs":
            fault = worst_fault(outputs)
            assert outputs and fault
            return Differs(trials, min_fault(fault, outputs), fault.name, fault.call)
        return Worse(trials, self._session, name, model.metrics[name], self._budget)

    def _feeds_that_show(self, symptom: Symptom) -> list[Arrays]:
        """Return the first inputs that show the symptom on the whole model, or else the last."""
        with self._trials.runner("ref", self._trials.job.models["ref"]) as ref:
            with started({ref: StartOptions()}, "alone") as processes:
                call_s = processes.workers[0].call("inference", False) / 1000
            *attempts, last = self._attempts(ref, symptom, call_s)
        settings = self._trials.job.settings
        if isinstance(symptom, Fails):
            hung_s = HUNG_S + HUNG_FACTOR * ref.start_s + 2 * last[1] * call_s
            settings = replace(settings, timeout_s=min(settings.timeout_s, hung_s))
            self._trials.job = replace(self._trials.job, settings=settings)
        for feeds, symptom.calls in attempts:
            if self._shows(symptom, feeds):
                return feeds
        feeds, symptom.calls = last
        return feeds

    def _step_that_shows(self, symptom: Symptom) -> list[Arrays]:
        """Return the first step of a generation that shows the symptom, or else the last."""
        *steps, last = likely_steps(self._trials, self._found)
        feed, sentence = next((step for step in steps if self._shows(symptom, [step[0]])), last)
        self._found.notes.append(sentence)
        return [feed]

    def _shows(self, symptom: Symptom, feeds: list[Arrays]) -> bool:
        whole = with_requests(Path(self._trials.job.models["target"].path), feeds, self._folder())
        try:
            return symptom.seen_in(whole) is not None
        except Unclear:
            return False

    def _attempts(self, ref: WorkerRunner, symptom: Symptom, call_s: float) -> list[Attempt]:
        model = self._found.model
        if isinstance(symptom, Differs) and (fault := worst_fault(model.record.outputs)):
            feeds = feeds_behind(ref, fault.request, fault.variation)
            return [([feed], fault.call) for feed in feeds]
        one = feeds_behind(ref, model.error.request if model.error else "")
        attempts: list[Attempt] = [(one, 1)]
        if model.error and model.error.stage == "load":
            return attempts
        stream = stream_of(ref)
        if stream and model.record.profiled_sizes:
            slower = next(stream.from_step(0, model.record.profiled_sizes))
            attempts = [([loaded(ref.files_of([slower])[0])], 1)]
        if symptom.name == SLOW_REQUESTS:
            return [(feeds_behind(ref, each.label), 1) for each in model.record.slow_requests]
        if stream:  # the symptom may need varying requests
            attempts.append((list(_some_requests(ref, stream)), 1))
        if model.error:
            attempts += [(one, calls) for calls in LATE_CALLS if calls * call_s < LATE_S]
        return attempts

    def _shrunk(
        self, symptom: Symptom, feeds: list[Arrays], suspects: Sequence[str], must_keep: bool
    ) -> list[Piece]:
        """Return ever smaller cuts that showed the symptom in a quick trial."""
        if self._trials.source is None:
            self._found.notes.append("only ONNX models and OpenVINO IR can be cut")
            return []
        budget = self._budget.share(SHRINKING_SHARE)
        try:
            whole = self._trials.whole(feeds)
        except CannotCut:
            return []
        anchors = suspects if must_keep else []
        if isinstance(symptom, Differs) and not must_keep:
            suspects = anchors = self._culprit(symptom, whole, budget)
        shrinker = Shrinker(symptom, budget, anchors)
        if shrinker.start_around(whole, suspects) or (not must_keep and shrinker.start_from(whole)):
            shrinker.shrink(likeliest=suspects)
        if shrinker.ran_out_of_time:
            self._found.notes.append("time ran out before the cut was minimal; raise --max-time")
        return shrinker.shown

    def _culprit(self, symptom: Differs, whole: Piece, budget: Budget) -> list[str]:
        """Find the wrong node, and add its result to the outputs that the symptom checks."""
        search = CulpritSearch(
            self._trials,
            symptom.tolerance,
            symptom.calls,
            budget,
            lambda step: log.info("Looking for %s", step),
        )
        located = search.find(whole, symptom.outputs[0])
        if located is None:
            return []
        node, self._found.culprit = located
        error = self._found.culprit.error
        if error is None or error > ROUNDING:
            symptom.outputs += node.outputs
            symptom.tolerance = min(symptom.tolerance, (error or 1) / 2)
        return [node.name]

    def _proven(self, symptom: Symptom, piece: Piece | None, feeds: list[Arrays]) -> Model | None:
        """Write a piece, or the whole model. If a full trial confirms it, record it as the cut."""
        folder = self._folder()
        if piece:
            model, feeds = self._trials.write(piece, folder), piece.feeds
        else:
            copy = copy_with_links(self._trials.job.models["target"].path, folder)
            model = with_requests(copy, feeds, folder)
        log.info("Checking %s", "the cut" if piece else "the whole model")
        evidence: Evidence | None = None
        with contextlib.suppress(Unclear):
            evidence = symptom.proven_in(model)
        if evidence is None:
            return None
        self._found.cut = Cut(
            file=Path(model.path).relative_to(folder).as_posix(),
            nodes=_nodes_of(piece, model),
            evidence=evidence,
            inputs=[Input(name, a.dtype.name, list(a.shape)) for name, a in feeds[0].items()],
            requests=len(feeds),
            calls=symptom.calls,
            tolerance=symptom.tolerance,
            is_whole=piece is None,
            sequences=_sequences(model),
        )
        if isinstance(symptom, Worse) and symptom.last_proof:
            self._found.functions = symptom.last_proof.functions
            self._found.notes += symptom.last_proof.record.notes
        return model

    def _find_cure(self, symptom: Symptom, cut: Model, whole: Model) -> None:
        search = CureSearch(self._session, symptom, cut, whole, self._budget)
        self._found.cure, self._found.tried = search.find(), search.tried
        self._found.untried = search.untried

    def _code(self, role: Role) -> list[str]:
        code = ask_unloaded(self._trials, role, WriteCode())
        return code.load + code.run

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._session.folder))


def _some_requests(ref: WorkerRunner, stream: Stream) -> Iterator[Arrays]:
    held = 0
    for request in itertools.islice(stream.from_step(0), min(stream.count, MAX_REQUESTS)):
        yield (feed := loaded(ref.files_of([request])[0]))
        held += sum(array.nbytes for array in feed.values())
        if held > MAX_REQUEST_BYTES:
            return


def _nodes_of(piece: Piece | None, model: Model) -> list[tuple[str, str]]:
    if piece:
        return [(op.name, op.type) for op in (*piece.outline.nodes, *piece.outline.inner_nodes)]
    graph = read_graph(model.path)
    return [(node.name, node.op) for node in graph.nodes] if graph else []


def _sequences(model: Model) -> list[str]:
    """List the inputs that are sequences, which a file of arrays stores stacked."""
    graph = read_graph(model.path)
    specs = graph.inputs if graph else []
    return [spec.name for spec in specs if (spec.shape or [])[:1] == [f"{spec.name}.items"]]
