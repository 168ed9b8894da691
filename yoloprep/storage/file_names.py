"""The names in a folder, which may be millions."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

BLOCK_NAMES = 64
SEPARATOR = "\0"  # no name holds it


class FileNames:
    """A sorted set. The names are joined into blocks, since each would take 60 bytes more as an object of its own."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        ordered = sorted(names)
        self._count = len(ordered)
        self._blocks = [SEPARATOR.join(ordered[at : at + BLOCK_NAMES]) for at in range(0, self._count, BLOCK_NAMES)]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(block.split(SEPARATOR) for block in self._blocks)

    def __getitem__(self, place: int) -> str:
        block, within = divmod(place, BLOCK_NAMES)
        return self._blocks[block].split(SEPARATOR)[within]

    def __contains__(self, name: str) -> bool:
        return self.place_of(name) is not None

    def place_of(self, name: str) -> int | None:
        block = bisect.bisect_left(self._blocks, name + "\1") - 1  # past the block that starts with it
        if block < 0 or SEPARATOR in name:
            return None
        text = f"{SEPARATOR}{self._blocks[block]}{SEPARATOR}"
        start = text.find(f"{SEPARATOR}{name}{SEPARATOR}")
        return None if start < 0 else block * BLOCK_NAMES + text.count(SEPARATOR, 0, start)

    def ending(self, *suffixes: str) -> Iterator[str]:
        """Those that end with one of these lower-case suffixes, in any case."""
        ends = [suffix + SEPARATOR for suffix in suffixes]
        for block in self._blocks:
            lowered = block.lower() + SEPARATOR
            end = next((end for end in ends if end in lowered), None)
            if end is None:
                continue
            names = block.split(SEPARATOR)
            are_all_alike = lowered.count(end) == len(names)
            yield from names if are_all_alike else (name for name in names if name.lower().endswith(suffixes))
