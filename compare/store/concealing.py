"""Takes the secrets out of what goes into a run's folder, which is often published by CI."""

import shutil
from dataclasses import replace
from pathlib import PurePosixPath
from typing import BinaryIO

from compare.config.secrets import concealed, map_strings
from compare.identity import concealed_build
from compare.records.samples import Record, Run
from compare.redaction import masked, without_credentials

TEXT_SUFFIXES = (".log", ".json", ".jsonl", ".csv", ".txt")
BLOCK_BYTES = 2**22


def concealed_run(run: Run) -> Run:
    return replace(run, builds={role: concealed_build(each) for role, each in run.builds.items()})


def concealed_record(record: Record) -> Record:
    """Conceal a record's models, and mask secrets in text that came from other programs."""
    outputs = record.outputs
    return replace(
        record,
        source=without_credentials(record.source),
        models={role: concealed(model) for role, model in record.models.items()},
        failures=[
            replace(each, message=masked(each.message), own_message=masked(each.own_message))
            for each in record.failures
        ],
        notes=list(map(masked, record.notes)),
        code=list(map(masked, record.code)),
        effective={
            role: {key: v if key == "version" else masked(v) for key, v in settings.items()}
            for role, settings in record.effective.items()
        },
        used_files={masked(path): digest for path, digest in record.used_files.items()},
        files={role: replace(f, name=masked(f.name)) for role, f in record.files.items()},
        outputs=outputs
        and replace(
            outputs,
            problem=map_strings(outputs.problem, masked),
            score_error=map_strings(outputs.score_error, masked),
        ),
    )


def copy_masked(name: str, source: BinaryIO, destination: BinaryIO) -> None:
    """Copy a file that a build's processes wrote. Logs and other texts are masked on the way."""
    if PurePosixPath(name).suffix.lower() not in TEXT_SUFFIXES:
        shutil.copyfileobj(source, destination)
        return
    while block := source.read(BLOCK_BYTES) + source.readline():
        text = masked(block.decode(errors="surrogateescape"))
        destination.write(text.encode(errors="surrogateescape"))
