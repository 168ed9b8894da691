"""References to images and their labels: one as a tuple, and millions as a table."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from yoloprep.model.image_names import frame_path
from yoloprep.sources.path_columns import BYTES, Paths, compacted, end_to_end, repeating, texts_of

ROWS_AT_ONCE = 2**14


class InClip(NamedTuple):
    """How to find a frame in its video."""

    identity: int  # of the video's content
    time: int | None  # None if its frames must be counted from the start
    run: int  # the frames of one run are decoded together
    height: int
    width: int


class Reference(NamedTuple):
    image: str
    label: str | None = None
    label_format: str | None = None  # None if the label is not to be parsed
    label_data: bytes | None = None  # the image's share of `label`, if that labels many images
    guessed_from: str | None = None  # the path as written, if the image was found somewhere else
    places_tried: str | None = None  # if it was found nowhere
    frame: int | None = None  # if `image` is a video
    source: int | None = None  # which of the build's sources it is from, unless it is the first
    in_clip: InClip | None = None

    @property
    def path(self) -> str:
        """The sample's: its image's, or a name for its frame."""
        return self.image if self.frame is None else frame_path(self.image, self.frame)


IN_CLIP = pa.struct(
    [("identity", pa.uint64()), ("time", pa.int64()), *((name, pa.int32()) for name in ("run", "height", "width"))]
)
_FEW_VALUES = pa.dictionary(pa.int32(), BYTES)
_TYPES = {
    "image_prefix": _FEW_VALUES,
    "image": BYTES,
    "label_prefix": _FEW_VALUES,
    "label": BYTES,
    "label_format": _FEW_VALUES,
    "label_data": BYTES,
    "guessed_from": BYTES,
    "places_tried": BYTES,
    "frame": pa.int32(),
    "source": pa.int32(),
    "in_clip": IN_CLIP,
}
_TEXTS = "guessed_from", "places_tried"  # as a user wrote them, which the system may have no bytes for


class References:
    """It never changes. A reference takes about 40 bytes beside its file names, where a tuple would take 400."""

    def __init__(self, columns: dict[str, pa.Array] | None = None) -> None:
        """A column that is all null is left out."""
        self._columns = {name: values for name, values in (columns or {}).items() if values.null_count < len(values)}

    @classmethod
    def of(cls, references: Iterable[Reference]) -> Self:
        return cls.joined(
            cls(_columns_of(batch)) for batch in itertools.batched(references, ROWS_AT_ONCE, strict=False)
        )

    @classmethod
    def in_folders(cls, names_by_folder: dict[str, pa.Array]) -> Self:
        counts = [len(names) for names in names_by_folder.values()]
        picks = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        prefixes = repeating([f"{folder}/" for folder in names_by_folder], picks)
        return cls({"image_prefix": prefixes, "image": end_to_end(names_by_folder.values())})

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        parts = [part for part in parts if part]
        if len(parts) == 1:
            return parts[0]
        names = [name for name in _TYPES if any(name in part._columns for part in parts)]
        return cls({name: pa.concat_arrays([part.column(name) for part in parts]) for name in names})

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        return cls({name: table[name].combine_chunks() for name in table.column_names})

    def as_table(self) -> pa.Table:
        return pa.table(self._columns)

    def __len__(self) -> int:
        return len(self._columns.get("image", ()))

    def __iter__(self) -> Iterator[Reference]:
        for start in range(0, len(self), ROWS_AT_ONCE):
            batch = self.take(np.arange(start, min(start + ROWS_AT_ONCE, len(self))))
            yield from map(Reference, *map(batch._values, Reference._fields))

    def __getitem__(self, row: int) -> Reference:
        (reference,) = self.take(np.array([row]))
        return reference

    def _values(self, field: str) -> Iterable[Any]:
        if field not in self._columns:
            return itertools.repeat(None, len(self))
        if field in ("image", "label"):
            paths = self.images if field == "image" else self.labels
            return [path and os.fsdecode(path) for path in paths.whole().to_pylist()]
        if field == "label_format":
            return self.label_formats().to_pylist()
        values = self._columns[field].to_pylist()
        if field in _TEXTS:
            return [text and text.decode(errors="surrogatepass") for text in values]
        return [each and InClip(**each) for each in values] if field == "in_clip" else values

    def column(self, name: str) -> pa.Array:
        return self._columns[name] if name in self._columns else pa.nulls(len(self), _TYPES[name])

    def has(self, field: str) -> np.ndarray:
        """For each reference, whether that field is set."""
        return np.asarray(self._columns[field].is_valid()) if field in self._columns else np.zeros(len(self), bool)

    @property
    def images(self) -> Paths:
        return Paths(self.column("image_prefix"), self.column("image"))

    @property
    def labels(self) -> Paths:
        return Paths(self.column("label_prefix"), self.column("label"))

    def sample_paths(self) -> Paths:
        """As `Reference.path`."""
        return Paths.of([each.path for each in self]) if "frame" in self._columns else self.images

    def label_formats(self) -> pa.Array:
        return self.column("label_format").dictionary_decode().cast(pa.string())

    def format_counts(self) -> Counter[str]:
        if "label_format" not in self._columns:
            return Counter()
        formats = self._columns["label_format"]
        counts = np.bincount(formats.indices.drop_null())
        return Counter(dict(zip(texts_of(formats.dictionary), counts.tolist(), strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        if len(rows) == len(self) and (rows == np.arange(len(self))).all():
            return self
        taken = {name: values.take(rows) for name, values in self._columns.items()}
        return type(self)({name: compacted(v) if v.type == _FEW_VALUES else v for name, v in taken.items()})

    def where(self, is_wanted: np.ndarray) -> Self:
        return self.take(np.flatnonzero(is_wanted))

    def with_columns(self, **columns: pa.Array) -> Self:
        return type(self)(self._columns | columns)

    def with_rows(self, rows: np.ndarray, others: Iterable[Reference]) -> Self:
        """With the others in the place of those rows."""
        picks = np.arange(len(self))
        picks[rows] = len(self) + np.arange(len(rows))
        return self.joined([self, self.of(others)]).take(picks)


def texts_column(texts: Iterable[str | None]) -> pa.Array:
    """For `guessed_from` or `places_tried`."""
    return pa.array((text.encode(errors="surrogatepass") if text else None for text in texts), BYTES)


def _columns_of(references: Iterable[Reference]) -> dict[str, pa.Array]:
    fields: dict[str, Any] = dict(zip(Reference._fields, zip(*references, strict=True), strict=True))
    columns = {}
    for name in ("image", "label"):
        columns[f"{name}_prefix"], columns[name] = Paths.of(fields.pop(name))
    columns["label_format"] = pa.array(fields.pop("label_format"), BYTES).dictionary_encode()
    for name in _TEXTS:
        columns[name] = texts_column(fields.pop(name))
    return columns | {name: pa.array(values, _TYPES[name]) for name, values in fields.items()}
