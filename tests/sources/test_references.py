"""The compact containers of a listing, against plain lists and sets."""

import os
from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from yoloprep.sources import path_columns
from yoloprep.sources.path_columns import BYTES, FilesByFolder
from yoloprep.sources.references import InClip, Reference, References
from yoloprep.storage.file_names import FileNames

# Some sort before the slash and some after it. The last is no Unicode.
LETTERS = st.sampled_from(["a", "B", "-", "é", ".jpg", ".JPG", "\udcff"])
NAMES = st.lists(LETTERS, min_size=1, max_size=4).map("".join)
PATHS = st.tuples(st.sampled_from(["/", "/a/", "/a/a/", "/a-/", "/aé/B/", "gs://a/"]), NAMES).map("".join)
REFERENCES = st.builds(
    Reference,
    PATHS,
    label=st.none() | PATHS,
    label_format=st.sampled_from([None, "yolo", "voc"]),
    label_data=st.none() | st.binary(max_size=2),
    guessed_from=st.none() | NAMES,
    places_tried=st.none() | NAMES,
    source=st.none() | st.just(1),
    frame=st.none() | st.just(0),
    in_clip=st.none() | st.just(InClip(2**63, None, 0, 4, 6)),
)


@settings(max_examples=30)
@given(st.sets(NAMES, max_size=20), st.integers(0, 150), NAMES)
def test_file_names_are_a_sorted_set(odd, count, other):
    plain = sorted(odd | {f"{number}.jpg" for number in range(count)})
    names = FileNames(reversed(plain))
    assert list(names) == [names[place] for place in range(len(names))] == plain
    assert list(map(names.place_of, plain)) == list(range(len(plain)))
    assert (other in names) == (other in plain)
    assert "\0".join(plain[:2]) not in names or len(plain) == 1
    assert list(names.ending(".jpg", "b")) == [name for name in plain if name.lower().endswith((".jpg", "b"))]


@settings(max_examples=40)
@given(st.lists(REFERENCES, max_size=6), st.lists(REFERENCES, max_size=6))
def test_references_come_back_as_they_went_in(first, second):
    plain = first + second
    references = References.joined([References.of(first), References.of(second)])
    assert list(References.from_table(references.as_table())) == plain
    later = references.take(np.arange(len(plain))[:0:-2])
    assert list(later) == plain[:0:-2]
    assert set(later.images.folders()) == {each.image.rpartition("/")[0] or "/" for each in plain[:0:-2]}
    assert later.format_counts().total() == sum(bool(each.label_format) for each in plain[:0:-2])


@settings(max_examples=40)
@given(st.lists(PATHS, min_size=1, max_size=12), PATHS)
def test_paths_sort_by_their_bytes_and_know_their_repeats(plain, other):
    paths = References.of(map(Reference, plain)).images
    assert paths.order().tolist() == sorted(range(len(plain)), key=lambda row: os.fsencode(plain[row]))
    assert paths.first_rows().tolist() == list(map(plain.index, plain))
    assert paths.are_among([other, plain[0]]).tolist() == [path in (other, plain[0]) for path in plain]
    assert (other in FilesByFolder([paths])) == (other in plain)


@settings(max_examples=40)
@given(st.lists(st.none() | st.binary(max_size=2), max_size=12), st.lists(st.binary(max_size=2), max_size=12))
def test_a_lookup_in_stretches_finds_the_first_place(values, others):
    with mock.patch.object(path_columns, "LOOKUPS_AT_ONCE", 2):
        found = path_columns.places_among(pa.array(values, BYTES), pa.array(others, BYTES))
    assert found.to_pylist() == [others.index(value) if value in others else None for value in values]
