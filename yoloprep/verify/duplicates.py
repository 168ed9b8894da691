"""Finding images that are the same file, or the same picture.

A picture's hash does not see small objects, so all the frames of a fixed camera have nearly the same one. Among more
than two look-alikes, twins must also have their small objects in the same places. Just two are one picture.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.geometry.boxes import centres_of
from yoloprep.model.samples import HASH_BYTES

NEAR_BITS = 32  # of all 256
NEAR_LOW_BITS = 8  # of the lowest 64, which alone tell smooth pictures apart
NO_TWIN = -1
BANDS = 20
BAND_BITS = 22
NEIGHBOURS = 8  # that each hash is compared with in a band, so that no crowd of look-alikes takes quadratic time

SMALL_AREAS = 0.04, 0.1  # an object counts in full up to the first share of its image, and not at all from the second
FIXED_CAMERA_SHARE = 0.1  # of images in series of look-alikes, past which a lone pair is taken for a short series
NEAR_LAYOUT = 1.0  # a squared distance. An object that is gone adds 4 to it, and one that is elsewhere about 8.
# For each wave: its radians across the image and down it, and for each class.
WAVES = np.array([(17, 0, 2.4), (0, 19, 3.8), (29, 23, 1.5), (-23, 31, 4.7)])


def layouts_of(index: pa.Table) -> np.ndarray:
    """For each image, the sum of a few waves' values at its small boxes. Each class shifts the waves its own way."""
    by_image = index["classes"].combine_chunks()
    boxes_xyxy = np.asarray(index["boxes_xyxy"].combine_chunks().flatten().flatten()).reshape(-1, 4)
    areas = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(axis=1)
    weights = np.interp(areas, SMALL_AREAS, (1, 0))
    phases = np.column_stack([centres_of(boxes_xyxy)[:, :2], by_image.flatten()]) @ WAVES.T
    owners = np.asarray(by_image.value_parent_indices())
    sums = [np.bincount(owners, weights * wave, len(index)) for wave in (*np.cos(phases).T, *np.sin(phases).T)]
    return np.column_stack(sums).astype(np.float32)


class Hashes(NamedTuple):
    contents: np.ndarray  # 16 bytes each
    pictures: np.ndarray  # (n, 4) uint64; zeros for a flat image
    layouts: np.ndarray  # from `layouts_of`

    @classmethod
    def of(cls, index: pa.Table) -> "Hashes":
        contents = bytes.fromhex("".join(index["fingerprint"].fill_null("0" * 32).to_pylist()))
        pictures = b"".join(index["perceptual_hash"].fill_null(bytes(HASH_BYTES)).to_pylist())
        words = np.frombuffer(pictures, np.uint64).reshape(-1, HASH_BYTES // 8)
        return cls(np.frombuffer(contents, "S16"), words, layouts_of(index))

    @classmethod
    def joined(cls, parts: list["Hashes"]) -> "Hashes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Twins(NamedTuple):
    """Equal images are known by the first of them, so that a crowd of copies makes no crowd of pairs."""

    same_file: np.ndarray  # by image
    same_picture: np.ndarray  # by image
    near: np.ndarray  # (k, 2) pairs of pictures

    def earlier(self, among: np.ndarray) -> np.ndarray:
        """For each image, a twin before it in the mask `among`, or NO_TWIN. The same file is the better witness."""
        of_picture = _first_among(among, self.same_picture, self.near)
        of_file = _first_among(among, self.same_file, self.near[:0])
        images = np.arange(len(among))
        return np.where(of_file < images, of_file, np.where(of_picture < images, of_picture, NO_TWIN))

    def families(self) -> np.ndarray:
        """For each image, the first image that a chain of twins leads to."""
        roots = np.arange(len(self.same_picture))
        while (roots[self.near[:, 0]] != roots[self.near[:, 1]]).any():
            ends = roots[self.near]
            np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
            while (roots != roots[roots]).any():
                roots = roots[roots]
        return np.asarray(roots[self.same_picture])


def _first_among(among: np.ndarray, groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each image, the first one in the mask that is in its group, or in a group that is paired with it."""
    firsts = np.full(len(among), len(among))
    np.minimum.at(firsts, groups[among], np.flatnonzero(among))
    np.minimum.at(firsts, pairs.ravel(), firsts[pairs[:, ::-1].ravel()])
    return np.asarray(firsts[groups])


def find_twins(hashes: Hashes) -> Twins:
    """A flat image is a twin only of the same file."""
    same_file = _first_equal(hashes.contents)
    textured = hashes.pictures.any(axis=1)
    layouts = hashes.layouts[same_file]  # one file is one picture, however it is labelled
    both = np.hstack([hashes.pictures.view(np.uint32), np.rint(16 * layouts).astype(np.int32).view(np.uint32)])
    keys = both.view(f"S{4 * both.shape[1]}").ravel()
    same_picture = np.where(textured, _first_equal(keys), same_file)
    distinct = np.flatnonzero(textured & (same_picture == np.arange(len(keys))))
    pairs = distinct[_near_pairs(hashes.pictures[distinct], layouts[distinct])]
    are_alike = np.square(layouts[pairs[:, 0]] - layouts[pairs[:, 1]]).sum(axis=1) <= NEAR_LAYOUT
    have_no_others = (np.bincount(pairs.ravel(), minlength=len(keys))[pairs] == 1).all(axis=1)
    in_a_series = np.unique(pairs[~are_alike & ~have_no_others])
    is_fixed_camera = len(in_a_series) > FIXED_CAMERA_SHARE * len(keys)
    return Twins(same_file, same_picture, pairs[are_alike | (have_no_others & ~np.bool_(is_fixed_camera))])


def _first_equal(keys: np.ndarray) -> np.ndarray:
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[groups])


def _near_pairs(pictures: np.ndarray, layouts: np.ndarray) -> np.ndarray:
    """Near hashes very likely agree in all the bits of some band. Bands take from the lower, steadier half."""
    rng = np.random.default_rng(0)
    pairs = np.empty((0, 2), np.int64)
    for band in range(BANDS if len(pictures) > 1 else 0):
        bits = np.uint64(1) << rng.permutation(64)[:BAND_BITS].astype(np.uint64)
        shuffled = rng.permutation(len(pictures))
        steps = np.rint(4 * layouts[shuffled, band % layouts.shape[1]]).astype(np.int16)
        shuffled = shuffled[np.argsort(steps, kind="stable")]  # so that like layouts are neighbours in a crowd
        keys = pictures[shuffled, band % 2] & np.bitwise_or.reduce(bits)
        by_key = np.argsort(keys, kind="stable")
        found = _near_neighbours(pictures, shuffled[by_key], keys[by_key])
        pairs = _distinct_rows(np.sort(np.concatenate([pairs, *found]), axis=1))
    return pairs


def _near_neighbours(pictures: np.ndarray, order: np.ndarray, sorted_keys: np.ndarray) -> Iterator[np.ndarray]:
    for gap in range(1, NEIGHBOURS + 1):
        at = np.flatnonzero(sorted_keys[gap:] == sorted_keys[:-gap])
        candidates = np.column_stack([order[at], order[at + gap]])
        distances = np.bitwise_count(pictures[candidates[:, 0]] ^ pictures[candidates[:, 1]])
        yield candidates[(distances[:, 0] <= NEAR_LOW_BITS) & (distances.sum(axis=1) <= NEAR_BITS)]


def _distinct_rows(pairs: np.ndarray) -> np.ndarray:
    # Asking for counts makes NumPy sort, which is many times faster here than its hashing.
    packed, _ = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_counts=True)
    return np.column_stack(np.divmod(packed, 1 << 32))
