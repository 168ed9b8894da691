"""The findings about a part's samples, as Arrow columns: one label file can give millions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.building.parts import Part
from yoloprep.cache.tables import FINDINGS
from yoloprep.findings import CAUSES, Finding, rejects

CHUNK_ROWS = 2**16  # an Arrow array holds at most 2 GB of text
_CODES = pa.array(CAUSES)
_SEVERITIES = pa.array(cause.severity for cause in CAUSES.values())
_REJECTS = np.array([rejects(code) for code in CAUSES])
_ENTRIES = pa.schema(
    [
        ("row", pa.int64()),
        ("code", pa.int32()),  # its place in CAUSES
        ("about_image", pa.bool_()),  # else it is about the label file
        ("line", pa.int64()),
        ("before", pa.string()),
        ("after", pa.string()),
    ]
)


class Ledger:
    def __init__(self, part: Part) -> None:
        self._part = part
        self._tables = [_ENTRIES.empty_table()]
        self.rejected = np.zeros(len(part.samples), bool)

    def add(self, code: str, rows: np.ndarray, before: Any = None, after: Any = None, lines: Any = None) -> None:
        """A finding for each of these samples' labels. The other arguments have a value for each, or are None."""
        self._add(rows, pa.repeat(code, len(rows)), False, lines, before, after)

    def adopt(self, column: str) -> None:
        """The findings that verifying left in `labels.findings` or `image.findings`."""
        lists = self._part.column(column)
        found = lists.flatten()
        fields = (found.field(name) for name in ("line", "before", "after"))
        self._add(np.asarray(lists.value_parent_indices()), found.field("code"), column.startswith("image"), *fields)

    def _add(self, rows: np.ndarray, codes: pa.Array, about_image: bool, *details: Any) -> None:
        if not len(rows):
            return
        numbers = pc.index_in(codes, _CODES)
        self.rejected[rows[_REJECTS[np.asarray(numbers)]]] = True
        filled = [pa.nulls(len(rows)) if values is None else values for values in details]
        self._tables.append(pa.table([rows, numbers, pa.repeat(about_image, len(rows)), *filled], schema=_ENTRIES))

    def has(self, code: str) -> np.ndarray:
        """For each sample, whether it has such a finding."""
        entries = pa.concat_tables(self._tables)
        rows = entries["row"].filter(pc.equal(entries["code"], list(CAUSES).index(code)))
        return np.bincount(rows, minlength=len(self.rejected)) > 0

    def summary(self) -> tuple[Counter[str], dict[str, Finding]]:
        """The count of each code, and its first finding."""
        entries = self._sorted()
        _, firsts, counts = np.unique(entries["code"], return_index=True, return_counts=True)
        order = np.argsort(firsts)
        examples = [Finding.of(row) for row in self._located(entries.take(firsts[order])).to_pylist()]
        totals = Counter({example.code: int(count) for example, count in zip(examples, counts[order], strict=True)})
        return totals, {example.code: example for example in examples}

    def table(self) -> pa.Table:
        """As the cache stores them: by sample, then by line."""
        return self._located(self._sorted())

    def _sorted(self) -> pa.Table:
        entries = pa.concat_tables(self._tables)
        return entries.take(np.lexsort((entries["line"].fill_null(0), entries["row"])))

    def _located(self, entries: pa.Table) -> pa.Table:
        if not len(entries):
            return FINDINGS.empty_table()
        images = pa.array(self._part.paths(), pa.string())
        labels = pc.coalesce(pa.array(self._part.paths("label_path"), pa.string()), images)
        chunks = []
        for chunk in entries.to_batches(CHUNK_ROWS):
            image = images.take(chunk["row"])
            columns = {
                "code": _CODES.take(chunk["code"]),
                "severity": _SEVERITIES.take(chunk["code"]),
                "split": pa.repeat(self._part.split, len(chunk)),
                "file": pc.if_else(chunk["about_image"], image, labels.take(chunk["row"])),
                "image": image,
            }
            chunks.append(pa.table(columns | {name: chunk[name] for name in ("line", "before", "after")}, FINDINGS))
        return pa.concat_tables(chunks)


def findings_table(findings: Sequence[Finding], images: Sequence[str | None]) -> pa.Table:
    """Of findings about the dataset, each beside the image that it is about, if any."""
    columns: dict[str, Any] = {name: [getattr(each, name) for each in findings] for name in Finding._fields}
    severities = [CAUSES[each.code].severity for each in findings]
    return pa.table(columns | {"severity": severities, "image": images}, FINDINGS)
