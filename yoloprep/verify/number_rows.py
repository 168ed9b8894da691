"""Text files with rows of numbers, as people type and save them. Arrow reads many at once, without the GIL."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yoloprep.ragged import starts_of

_NUMBER = r"-?\d{1,9}(\.\d*)?([eE][-+]?\d\d?)?"  # never too large for a float
_TIDY_ROW = rf"^{_NUMBER}([ \t]+{_NUMBER})*$"
_QUOTED_DECIMAL_COMMA = re.compile(r'"(-?\d+),(\d+)"')
_ALL_COMMAS = re.compile(r"\s*\d+(,[01],\d+){4}\s*")  # commas both between the numbers and in them
_AS_SPACE = str.maketrans(dict.fromkeys(";\"'\ufeff\u200b\x1a", " ") | {"\u2212": "-"})
NO_NUMBERS = "nan"


class NumberRows:
    """The rows that are not blank. One that is not all finite numbers holds a lone NaN, and so may those after it."""

    def __init__(self, files: Sequence[str]) -> None:
        texts = pa.array(files, pa.large_string())
        by_file = pc.split_pattern(pc.replace_substring(pc.replace_substring(texts, "\r\n", "\n"), "\r", "\n"), "\n")
        self._texts, first_rows = pc.ascii_trim_whitespace(by_file.flatten()), starts_of(by_file)
        rows = np.flatnonzero(pc.not_equal(self._texts, ""))
        owners = np.searchsorted(first_rows, rows, side="right") - 1
        tidy = _tidied(self._texts.take(rows), owners)
        filled = np.asarray(pc.not_equal(tidy, ""))
        fields = pc.ascii_split_whitespace(tidy.filter(filled))

        self._rows, self.files = rows[filled], owners[filled]
        self.lines = self._rows - first_rows[self.files] + 1
        self.values, starts = np.asarray(fields.flatten().cast(pa.float64())), starts_of(fields)
        self.starts, self.counts = starts[:-1], np.diff(starts)

    def text(self, row: int) -> str:
        return str(self._texts[int(self._rows[row])].as_py().strip())


def _tidied(rows: pa.Array, files: np.ndarray) -> pa.Array:
    """Each file's untidy rows are written anew, up to the first that holds no numbers."""
    untidy = np.flatnonzero(pc.invert(pc.match_substring_regex(rows, _TIDY_ROW)))
    picks, rewritten = np.arange(len(rows)), [NO_NUMBERS]
    picks[untidy] = len(rows)
    for of_one_file in np.split(untidy, np.flatnonzero(np.diff(files[untidy])) + 1):
        for row in of_one_file:
            try:
                rewritten.append(" ".join(map(repr, _numbers(rows[row].as_py()))))
            except ValueError:
                break
            picks[row] += len(rewritten) - 1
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
