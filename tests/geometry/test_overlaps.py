"""Against comparing every pair."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.planting import iou
from yoloprep.geometry import overlaps


@st.composite
def boxes(draw):
    """On a coarse grid, so that edges often meet, in three images."""
    spans = st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True).map(sorted)
    rows = draw(st.lists(st.tuples(st.integers(0, 2), spans, spans), max_size=20))
    corners = [(x[0], y[0], x[1], y[1]) for _, x, y in rows]
    return np.reshape(corners, (-1, 4)).astype(np.float32) / 8, np.array([image for image, _, _ in rows], int) * 499_999


def as_set(pairs):
    assert len(set(zip(pairs.first, pairs.second, strict=True))) == len(pairs.ious)
    return set(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))


@given(boxes(), st.sampled_from([0.61, 0.71, 0.95]))
def test_lookalike_pairs(given_boxes, least):
    corners, images = given_boxes
    every = itertools.combinations(range(len(images)), 2)
    expected = {(a, b) for a, b in every if images[a] == images[b] and iou(corners[a], corners[b]) >= least}
    assert as_set(overlaps.lookalike_pairs(corners, images, least)) == expected


@given(boxes(), boxes())
def test_overlapping_pairs_and_their_greedy_matching(first, second):
    every = itertools.product(range(len(first[1])), range(len(second[1])))
    ious = {(a, b): iou(first[0][a], second[0][b]) for a, b in every if first[1][a] == second[1][b]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlaps, "PAIRS_AT_ONCE", 7)
        pairs = overlaps.overlapping_pairs(*first, *second)
    assert as_set(pairs) == {pair for pair in ious if ious[pair] > 0}
    assert pairs.ious.tolist() == pytest.approx([ious[pair] for pair in zip(pairs.first, pairs.second, strict=True)])

    merits = np.random.default_rng(0).random(len(pairs.ious))
    greedy = set()
    for at in np.argsort(-merits):
        if all(a != pairs.first[at] and b != pairs.second[at] for a, b in greedy):
            greedy.add((pairs.first[at], pairs.second[at]))
    assert as_set(overlaps.one_to_one(pairs, merits)) == greedy
