"""Parts wait in the scratch folder while their images are decoded, so that no later shuffle carries labels."""

import contextlib
import json
from dataclasses import asdict
from typing import NamedTuple

import msgspec
import pyarrow as pa

from yoloprep.building.job import Job
from yoloprep.building.parts import SAMPLES, Part
from yoloprep.findings import Finding
from yoloprep.model.facts import DatasetFacts
from yoloprep.storage import files

SUFFIX = ".spill"


class SpilledPart(NamedTuple):
    """A part once the plan has settled the dataset's facts."""

    number: int
    samples_file: str
    facts_file: str


def spill_samples(part: Part, job: Job) -> tuple[str, Part]:
    """The file's name, and the part as that holds it.

    The first attempt's file stands: a retry would recall shards that were written meanwhile.
    """
    listed = part.samples.select(["path", "stamp", "label_path", "label_stamp"]).to_pydict()
    name = f"{part.number}-{files.checksum(msgspec.msgpack.encode(listed))}{SUFFIX}"
    if files.size_of(f"{job.scratch}/{name}"):
        with contextlib.suppress(OSError, pa.ArrowException):
            return name, part.with_samples(_read_samples(name, job).replace_schema_metadata())
    schema = SAMPLES.with_metadata({"split": part.split, "findings": json.dumps(part.findings)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)) as writer:
        writer.write_table(part.samples)
    files.write_atomic(f"{job.scratch}/{name}", memoryview(sink.getvalue()))
    return name, part


def spill_facts(facts: DatasetFacts, job: Job) -> str:
    data = json.dumps(asdict(facts)).encode()
    name = files.checksum(data) + SUFFIX
    files.write_if_changed(f"{job.scratch}/{name}", data)
    return name


def restore(spilled: SpilledPart, job: Job) -> Part:
    samples = _read_samples(spilled.samples_file, job)
    metadata = samples.schema.metadata
    facts = restore_facts(spilled.facts_file, job)
    findings = [Finding(*each) for each in json.loads(metadata[b"findings"])]
    return Part(metadata[b"split"].decode(), spilled.number, samples.replace_schema_metadata(), facts, findings)


def restore_facts(facts_file: str, job: Job) -> DatasetFacts:
    return msgspec.convert(json.loads(files.read(f"{job.scratch}/{facts_file}")), DatasetFacts)


def _read_samples(name: str, job: Job) -> pa.Table:
    return pa.ipc.open_file(files.read(f"{job.scratch}/{name}")).read_all()


def discard_spills(job: Job) -> None:
    files.remove_each(f"{job.scratch}/{name}" for name in files.entries(job.scratch) if name.endswith(SUFFIX))
