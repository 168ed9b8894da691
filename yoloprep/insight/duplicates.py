"""Finding images that are the same file, or the same picture."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from yoloprep.verify.perceptual import HASH_BYTES

NEAR_BITS, NEAR_LOW_BITS = 32, 8  # of all 256, and of the lowest 64, which alone tell smooth pictures apart
BANDS, BAND_BITS = 20, 22
NEIGHBOURS = 8  # that each hash is compared with in a band, so that no crowd of look-alikes takes quadratic time


class Hashes(NamedTuple):
    contents: np.ndarray  # 16 bytes each
    pictures: np.ndarray  # (n, 4) uint64; zeros for a flat image

    @classmethod
    def of(cls, index: pa.Table) -> "Hashes":
        contents = bytes.fromhex("".join(index["fingerprint"].fill_null("0" * 32).to_pylist()))
        pictures = b"".join(index["perceptual_hash"].fill_null(bytes(HASH_BYTES)).to_pylist())
        return cls(np.frombuffer(contents, "S16"), np.frombuffer(pictures, np.uint64).reshape(-1, HASH_BYTES // 8))


class Twins(NamedTuple):
    """Equal images are known by the first of them, so that a crowd of copies makes no crowd of pairs."""

    same_file: np.ndarray  # by image
    same_picture: np.ndarray  # by image
    near: np.ndarray  # (k, 2) pairs of pictures

    def earlier(self, among: np.ndarray) -> np.ndarray:
        """For each image, a twin before it in the mask `among`, or -1. The same file is the better witness."""
        images, found = np.arange(len(among)), np.full(len(among), -1)
        for groups, pairs in ((self.same_picture, self.near), (self.same_file, self.near[:0])):
            firsts = np.full(len(among), len(among))
            np.minimum.at(firsts, groups[among], images[among])
            np.minimum.at(firsts, pairs.ravel(), firsts[pairs[:, ::-1].ravel()])
            found = np.where(firsts[groups] < images, firsts[groups], found)
        return found

    def families(self) -> np.ndarray:
        """For each image, the first image that a chain of twins leads to."""
        roots = np.arange(len(self.same_picture))
        while (roots[self.near[:, 0]] != roots[self.near[:, 1]]).any():
            ends = roots[self.near]
            np.minimum.at(roots, ends.max(axis=1), ends.min(axis=1))
            while (roots != roots[roots]).any():
                roots = roots[roots]
        return np.asarray(roots[self.same_picture])


def find_twins(hashes: Hashes) -> Twins:
    """A flat image is a twin only of the same file."""
    same_file, textured = _first_equal(hashes.contents), hashes.pictures.any(axis=1)
    keys = np.ascontiguousarray(hashes.pictures).view(f"S{HASH_BYTES}").ravel()
    same_picture = np.where(textured, _first_equal(keys), same_file)
    distinct = np.flatnonzero(textured & (same_picture == np.arange(len(keys))))
    return Twins(same_file, same_picture, distinct[_near_pairs(hashes.pictures[distinct])])


def _first_equal(keys: np.ndarray) -> np.ndarray:
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[groups])


def _near_pairs(pictures: np.ndarray) -> np.ndarray:
    """Near hashes very likely agree in all the bits of some band. Bands take from the lower, steadier half."""
    rng, found = np.random.default_rng(0), [np.empty((0, 2), np.int64)]
    for band in range(BANDS if len(pictures) > 1 else 0):
        mask = np.bitwise_or.reduce(np.uint64(1) << rng.permutation(64)[:BAND_BITS].astype(np.uint64))
        shuffled = rng.permutation(len(pictures))
        keys = pictures[shuffled, band % 2] & mask
        by_key = np.argsort(keys, kind="stable")
        order, keys = shuffled[by_key], keys[by_key]
        for gap in range(1, NEIGHBOURS + 1):
            at = np.flatnonzero(keys[gap:] == keys[:-gap])
            first, second = order[at], order[at + gap]
            distances = np.bitwise_count(pictures[first] ^ pictures[second])
            close = (distances[:, 0] <= NEAR_LOW_BITS) & (distances.sum(axis=1) <= NEAR_BITS)
            found.append(np.column_stack([first[close], second[close]]))
        found = [_distinct_rows(np.sort(np.concatenate(found), axis=1))]
    return found[0]


def _distinct_rows(pairs: np.ndarray) -> np.ndarray:
    """Asking for counts makes NumPy sort, which is many times faster here than its hashing."""
    return np.column_stack(np.divmod(np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_counts=True)[0], 1 << 32))
