"""Text files with rows of numbers, as people type and save them. Arrow reads many at once, without the GIL."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.support.ragged import lengths_of, starts_of

_NUMBER = r"-?\d{1,9}(\.\d*)?([eE][-+]?\d\d?)?"  # never too large for a float
_TIDY_ROW = rf"^{_NUMBER}([ \t]+{_NUMBER})*$"
_QUOTED_DECIMAL_COMMA = re.compile(r'"(-?\d+),(\d+)"')
_ALL_COMMAS = re.compile(r"\s*\d+(,[01],\d+){4}\s*")  # commas both between the numbers and in them
_AS_SPACE = str.maketrans(dict.fromkeys(";\"'\ufeff\u200b\x1a", " ") | {"\u2212": "-"})
NO_NUMBERS = "nan"


class NumberRows:
    """The rows that are not blank. One that is not all finite numbers holds a lone NaN, and so may those after it."""

    def __init__(self, files: Sequence[str], first_line: int = 1) -> None:
        texts = pa.array(files, pa.large_string())
        texts = pc.replace_substring(pc.replace_substring(texts, "\r\n", "\n"), "\r", "\n")
        lines_by_file = pc.split_pattern(texts, "\n")
        self._all_lines = pc.ascii_trim_whitespace(lines_by_file.flatten())
        file_starts = starts_of(lines_by_file)
        written = np.flatnonzero(pc.not_equal(self._all_lines, ""))
        owners = np.searchsorted(file_starts, written, side="right") - 1
        tidy = _tidied(self._all_lines.take(written), owners)
        has_fields = np.asarray(pc.not_equal(tidy, ""))
        fields = pc.ascii_split_whitespace(tidy.filter(has_fields))

        self._places = written[has_fields]  # among all lines
        self.files = owners[has_fields]
        self.lines = self._places - file_starts[self.files] + first_line
        self.values = np.asarray(fields.flatten().cast(pa.float64()))
        self.counts = lengths_of(fields)
        self.starts = starts_of(fields)[:-1]  # among the values

    def text(self, row: int) -> str:
        return str(self._all_lines[int(self._places[row])].as_py().strip())


def is_class_number(value: Any) -> Any:
    """Of a float, or of each in an array."""
    return (value >= 0) & (value < 2**31) & (value % 1 == 0)


def _tidied(rows: pa.Array, files: np.ndarray) -> pa.Array:
    """Each file's untidy rows are written anew, up to the first that holds no numbers."""
    untidy = np.flatnonzero(pc.invert(pc.match_substring_regex(rows, _TIDY_ROW)))
    rewritten = [NO_NUMBERS]
    picks = np.arange(len(rows))  # among the rows and, after them, the rewritten ones
    picks[untidy] = len(rows)
    for of_one_file in np.split(untidy, np.flatnonzero(np.diff(files[untidy])) + 1):
        for row in of_one_file:
            try:
                numbers = _numbers(rows[row].as_py())
            except ValueError:
                break
            picks[row] = len(rows) + len(rewritten)
            rewritten.append(" ".join(map(repr, numbers)))
    return pa.concat_arrays([rows, pa.array(rewritten, rows.type)]).take(picks)


def _numbers(row: str) -> list[float]:
    if '"' in row:
        row = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", row)
    if "." not in row and _ALL_COMMAS.fullmatch(row):
        row = re.sub(r",(\d),", r" \1.", row)
    fields = row.translate(_AS_SPACE).split()
    if "," in row:
        # With five fields or more the row has another separator, so a comma inside a field is a decimal comma.
        fields = [field for field in (field.strip(",") for field in fields) if field]
        fields = [field.replace(",", ".") for field in fields] if len(fields) >= 5 else ",".join(fields).split(",")
    values = [] if fields == [""] else list(map(float, fields))
    if "_" in row or not math.isfinite(sum(values)):
        raise ValueError(row)
    return values
