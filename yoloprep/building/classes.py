"""From the classes that labels state, by number or by name, to the numbers that training sees."""

import numpy as np
import pyarrow as pa

from yoloprep.errors import UsageError
from yoloprep.settings import DROP, MAX_CLASSES, Settings

UNKNOWN = -1
DROPPED = -2


class ClassMap:
    def __init__(self, names: list[str] | None, settings: Settings) -> None:
        """`names` are the final ones. While they are None, any name counts as class 0, and any number as itself."""
        self._names = names
        self._count = MAX_CLASSES if names is None else len(names)
        self._numbers = {name: number for number, name in reversed(list(enumerate(names or [])))}  # the first wins
        self._remap = settings.class_map()
        self._first_class = settings.first_class

    def apply(self, numbers: pa.Array, names: pa.Array) -> np.ndarray:
        """Each object has a number or a name. Gives its class, UNKNOWN or DROPPED."""
        classes = np.full(len(numbers), UNKNOWN, np.int32)
        for stated, resolve in ((numbers, self._of_number), (names, self._of_name)):
            encoded = stated.drop_null().dictionary_encode()
            resolved = np.array([resolve(value) for value in encoded.dictionary.to_pylist()], np.int32)
            classes[np.asarray(stated.is_valid())] = resolved[encoded.indices]
        return classes

    def _of_number(self, stated: int) -> int:
        number = stated - self._first_class
        if not 0 <= number < self._count:
            number = UNKNOWN
        name = self._names[number] if self._names and number != UNKNOWN else ""
        target = self._remap.get(str(stated), self._remap.get(name))
        if target is None:
            return number
        return int(target) if self._is_number(target) else self._of_target(stated, target)

    def _of_name(self, stated: str) -> int:
        target = self._remap.get(stated)
        if target is None:
            return 0 if self._names is None else self._numbers.get(stated, UNKNOWN)
        if self._is_number(target) and target not in self._numbers:
            return int(target)
        if self._names is None and target != DROP:
            return 0
        return self._of_target(stated, target)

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
