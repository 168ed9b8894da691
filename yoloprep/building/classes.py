"""From the classes that labels state, by number or by name, to the numbers that training sees."""

import numpy as np
import pyarrow as pa

from yoloprep.errors import UsageError
from yoloprep.model.facts import DatasetFacts, SourceClasses
from yoloprep.settings import DROP, MAX_CLASSES, Settings

UNKNOWN = -1
DROPPED = -2


class ClassMap:
    """Each source of a dataset has numbers and names of its own."""

    def __init__(self, facts: DatasetFacts, settings: Settings) -> None:
        self.sources = [SourceClassMap(facts.names, each, settings) for each in facts.sources]

    def apply(self, sources: np.ndarray, numbers: pa.Array, names: pa.Array) -> np.ndarray:
        """Each object has its source's number, and a number or a name. Gives its class, UNKNOWN or DROPPED."""
        classes = np.full(len(numbers), UNKNOWN, np.int32)
        for number in np.flatnonzero(np.bincount(sources)):
            source = self.sources[number]
            for stated, resolve in ((numbers, source.of_number), (names, source.of_name)):
                chosen = np.asarray(stated.is_valid()) & (sources == number)
                encoded = stated.filter(chosen).dictionary_encode()
                resolved = np.array([resolve(value) for value in encoded.dictionary.to_pylist()], np.int32)
                classes[chosen] = resolved[encoded.indices]
        return classes


class SourceClassMap:
    def __init__(self, names: list[str] | None, source: SourceClasses, settings: Settings) -> None:
        """`names` are the final ones. Until planning has settled them, a name that may join them counts as class 0."""
        self._names = names or []
        self._count = MAX_CLASSES if names is None else len(names)
        self._numbers = {name: number for number, name in reversed(list(enumerate(self._names)))}  # the first wins
        self._source = source
        self._takes_any_name = names is None or source.adds_names
        self._remap = settings.class_map()
        self._first_class = settings.first_class

    def own_name(self, stated: int) -> str | None:
        number = stated - self._first_class
        return self._source.names[number] if 0 <= number < len(self._source.names) else None

    def of_number(self, stated: int) -> int:
        number = stated - self._first_class
        own_name = self.own_name(stated)
        if own_name is not None:
            name = self._source.renames.get(own_name, own_name)
            keeps_its_place = self._names[number : number + 1] == [name]  # though another class may have its name too
            number = number if keeps_its_place else self._numbers.get(name, UNKNOWN)
        elif not (self._source.has_final_numbers and 0 <= number < self._count):
            number = UNKNOWN
        target = self._source.target_in(self._remap, stated, own_name)
        if target is None and self._names and number != UNKNOWN and self._names[number] not in self._source.names:
            target = self._remap.get(self._names[number])
        if target is None:
            return number
        return int(target) if self._is_number(target) else self._of_target(own_name or stated, target)

    def of_name(self, stated: str) -> int:
        name = self._source.renames.get(stated, stated)
        target = self._remap.get(stated, self._remap.get(name))
        if target is None:
            return self._numbers.get(name, 0 if self._takes_any_name else UNKNOWN)
        if self._is_number(target) and target not in self._numbers:
            return int(target)
        if self._takes_any_name and target != DROP:
            return self._numbers.get(target, 0)
        return self._of_target(stated, target)

    def known_class(self, stated: str) -> int:
        """As `of_name`, for a name that no object needs."""
        try:
            return self.of_name(stated)
        except UsageError:
            return UNKNOWN

    def _is_number(self, target: str) -> bool:
        return target.isdecimal() and int(target) < self._count

    def _of_target(self, stated: int | str, target: str) -> int:
        if target == DROP:
            return DROPPED
        if target not in self._numbers:
            raise UsageError(
                f"remap maps {stated} to {target}, which is not among the class names. Add it with --names."
            )
        return self._numbers[target]
