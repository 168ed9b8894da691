"""Finding images that are the same file, or the same picture. Hashes propose twins, and thumbnails confirm them."""

import itertools
import tempfile
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from yoloprep.model.samples import HASH_BYTES
from yoloprep.support.components import first_equal, members_by_root
from yoloprep.verify.likeness import show_the_same
from yoloprep.verify.lookalikes import SKETCH_LENGTH, crowds_of, nearest_earlier, sketches_of
from yoloprep.verify.perceptual import thumbnail_from

NO_TWIN = -1
SKETCHES_AT_ONCE = 256
FINGERPRINTS_AT_ONCE = 2**16
RECENTLY_KEPT = 1024  # of its crowd, that an image is measured against before it is kept too
NEAREST_KEPT = 6  # of those, that it is compared with

# Given some images' numbers, each of them with its thumbnail, in any order.
ThumbnailReader = Callable[[np.ndarray], Iterable[tuple[int, np.ndarray]]]


def contents_of(fingerprints: pa.ChunkedArray) -> np.ndarray:
    """Each as its 16 bytes."""
    batches = pa.table([fingerprints.fill_null("0" * 32)], ["fingerprint"]).to_batches(FINGERPRINTS_AT_ONCE)
    return np.frombuffer(b"".join(bytes.fromhex("".join(batch[0].to_pylist())) for batch in batches), "S16")


class Hashes(NamedTuple):
    """By image."""

    contents: np.ndarray  # 16 bytes each
    pictures: np.ndarray  # (n, 4) uint64; zeros for a flat image
    original_hw: np.ndarray

    @classmethod
    def of(cls, index: pa.Table) -> Self:
        pictures = b"".join(index["perceptual_hash"].fill_null(bytes(HASH_BYTES)).to_pylist())
        words = np.frombuffer(pictures, np.uint64).reshape(-1, HASH_BYTES // 8)
        original_hw = np.column_stack([index[side].fill_null(1) for side in ("original_height", "original_width")])
        return cls(contents_of(index["fingerprint"]), words, original_hw)

    @classmethod
    def joined(cls, parts: list[Hashes]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _Thumbnails:
    """Of the files that have look-alikes. They wait in a temporary file, since a video can have a million."""

    def __init__(self, images: np.ndarray, read: ThumbnailReader) -> None:
        self.sketches = np.zeros((len(images), SKETCH_LENGTH), np.float32)
        self._spans = np.zeros((len(images), 2), np.int64)
        if not len(images):
            return
        with tempfile.TemporaryFile() as file:
            for batch in itertools.batched(read(images), SKETCHES_AT_ONCE, strict=False):
                numbers, thumbnails = zip(*batch, strict=True)
                places = np.searchsorted(images, numbers)
                sizes = [each.size for each in thumbnails]
                ends = file.tell() + np.cumsum(sizes)
                self._spans[places] = np.column_stack([ends - sizes, ends])
                self.sketches[places] = sketches_of(thumbnails)
                file.writelines(each.data for each in thumbnails)
            file.flush()
            self._data = np.asarray(np.memmap(file, np.uint8, "r"))

    def __getitem__(self, place: int) -> np.ndarray:
        start, end = self._spans[place].tolist()
        return thumbnail_from(self._data[start:end])


class Twins:
    """The twins among some images, which are known by their numbers. A flat image is a twin only of the same file."""

    def __init__(self, hashes: Hashes, read_thumbnails: ThumbnailReader) -> None:
        self.same_file = first_equal(hashes.contents)  # by image, the first with its bytes
        self._count = len(self.same_file)
        distinct = np.flatnonzero((self.same_file == np.arange(self._count)) & hashes.pictures.any(axis=1))
        roots = crowds_of(hashes.pictures[distinct])
        has_company = np.bincount(roots)[roots] > 1
        alike = distinct[has_company]
        self._thumbnails = _Thumbnails(alike, read_thumbnails)
        self._sizes = hashes.original_hw[alike].astype(np.int64) @ (2**32, 1)

        places = np.full(self._count, -1)
        places[alike] = np.arange(len(alike))
        self._places = places[self.same_file]  # of each image's thumbnail
        in_a_crowd = np.flatnonzero(self._places >= 0)
        crowd_roots = roots[has_company][self._places[in_a_crowd]]
        self._crowds = [in_a_crowd[members] for members in members_by_root(crowd_roots) if len(members)]

    def are_twins(self, first: int, second: int) -> bool:
        """Of two images of one crowd."""
        place = self._places[first]
        other = self._places[second]
        return show_the_same(self._thumbnails[place], self._thumbnails[other], self._sizes[place] == self._sizes[other])

    def earlier(self, among: np.ndarray) -> np.ndarray:
        """For each image in the mask, a twin before it in the mask. All else is NO_TWIN."""
        return self._find(among, among, ranks=np.arange(self._count))

    def across(self, wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For each image in the mask `wanted`, a twin in the mask `among`, which has no image in common with it."""
        return self._find(wanted, among, ranks=np.arange(self._count) + self._count * wanted)

    def _find(self, wanted: np.ndarray, among: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """An image's twin has a lower rank. The same file is the better witness."""
        images = np.arange(self._count)
        firsts = np.full(self._count, self._count)
        np.minimum.at(firsts, self.same_file[among], images[among])
        first_copies = firsts[self.same_file]
        is_eligible = first_copies == images
        twins = np.where(wanted & (first_copies < self._count) & ~is_eligible, first_copies, NO_TWIN)
        is_open = wanted & (twins == NO_TWIN)
        for crowd in self._crowds:
            members = crowd[is_open[crowd] | is_eligible[crowd]]
            if len(members) < 2 or not is_open[members].any():
                continue
            members = members[np.argsort(ranks[members])]
            for image, proposed in self._proposals(members, is_eligible[members]):
                if is_open[image]:
                    twins[image] = self._first_twin(image, proposed)
        return twins

    def stand_ins(self) -> np.ndarray:
        """For each image, the twin that is kept in its place, or itself. The earlier one is kept."""
        stand_ins = np.arange(self._count)
        for crowd in self._crowds:
            members = crowd[self.same_file[crowd] == crowd]
            kept: list[int] = []
            kept_sketches = np.empty((len(members), SKETCH_LENGTH), np.float32)
            for image, proposed in self._proposals(members, np.ones(len(members), bool)):
                sketch = self._thumbnails.sketches[self._places[image]]
                oldest = max(len(kept) - RECENTLY_KEPT, 0)
                offsets = kept_sketches[oldest : len(kept)] - sketch
                nearest = np.einsum("ij,ij->i", offsets, offsets).argsort()[:NEAREST_KEPT] + oldest
                twin = self._first_twin(image, [*(kept[at] for at in nearest), *stand_ins[proposed].tolist()])
                if twin == NO_TWIN:
                    kept_sketches[len(kept)] = sketch
                    kept.append(image)
                else:
                    stand_ins[image] = twin
        return np.asarray(stand_ins[self.same_file])

    def _proposals(self, members: np.ndarray, is_eligible: np.ndarray) -> Iterable[tuple[int, list[int]]]:
        """Each member, with the eligible ones before it that are likeliest to be its twins."""
        nearest = nearest_earlier(self._thumbnails.sketches[self._places[members]], is_eligible)
        images = members.tolist()
        for image, row in zip(images, nearest.tolist(), strict=True):
            yield image, [images[at] for at in row if at >= 0]

    def _first_twin(self, image: int, proposed: list[int]) -> int:
        return next((other for other in dict.fromkeys(proposed) if self.are_twins(image, other)), NO_TWIN)
