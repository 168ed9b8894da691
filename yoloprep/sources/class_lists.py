"""Joining the class lists of several sources, and matching them to --names. Classes go by name, never by number."""

from dataclasses import replace
from typing import NamedTuple

from yoloprep.errors import UsageError
from yoloprep.model.facts import SourceClasses, are_stand_ins
from yoloprep.settings import DROP, Settings
from yoloprep.sources.dataset import Dataset
from yoloprep.sources.names import renamed
from yoloprep.support.text import counted, excerpt


class Source(NamedTuple):
    path: str
    dataset: Dataset

    @property
    def classes(self) -> SourceClasses:
        return SourceClasses(self.dataset.names or [], category_ids=self.dataset.facts.category_ids)

    def __str__(self) -> str:
        return f"{self.dataset.names_from or self.path} ({excerpt(', '.join(self.dataset.names or []), 60)})"


class JoinedClasses(NamedTuple):
    names: list[str] | None  # None if the labels are to give them all
    sources: list[SourceClasses]


def joined_classes(sources: list[Source], given: list[str] | None, settings: Settings) -> JoinedClasses:
    """`given` are the names of --names."""
    named = [each for each in sources if not are_stand_ins(each.classes.names)]
    if not (named or given):
        named = [each for each in sources if each.classes.names]
    longest = max((each.classes.names for each in named), key=len, default=[])
    do_agree = all(each.classes.names == longest[: len(each.classes.names)] for each in named)
    if not do_agree:
        _refuse_numbers_in_remap(named, settings)
    if given:
        matched = [_matched(each, given, do_agree, settings) if each in named else SourceClasses() for each in sources]
        return JoinedClasses(given, matched)
    if not named:
        return JoinedClasses(None, [SourceClasses() for _ in sources])

    names: list[str] = []
    classes = []
    for source in sources:
        own = source.classes if source in named else SourceClasses()
        by_number = source.dataset.goes_by_number()
        if by_number and not own.names:
            _require_numbers_to_borrow(source, named, do_agree)
            own = SourceClasses(longest)
        if by_number:
            wanted = _remapped_in_place(own, settings) if not names else _remapped(own, settings)
        else:
            wanted = renamed(own.names, settings)
        known = set(names)
        names += [name for name in wanted if name not in known]
        classes.append(replace(own, has_final_numbers=False, adds_names=not own.names))
    return JoinedClasses(names, classes)


def _targets(own: SourceClasses, settings: Settings) -> list[str | None]:
    """What --remap says of each class."""
    remap = settings.class_map()
    return [own.target_in(remap, number, name) for number, name in enumerate(own.names, settings.first_class)]


def _is_a_name(target: str | None) -> bool:
    return target is not None and target != DROP and not target.isdecimal()


def _remapped(own: SourceClasses, settings: Settings) -> list[str]:
    """The names that the source's objects have after --remap."""
    pairs = zip(own.names, _targets(own, settings), strict=True)
    return list(dict.fromkeys(target or name for name, target in pairs if target is None or _is_a_name(target)))


def _remapped_in_place(own: SourceClasses, settings: Settings) -> list[str]:
    """Every class keeps its number. A new name takes the place of the first class that is mapped to it."""
    names = list(own.names)
    for number, target in enumerate(_targets(own, settings)):
        if target and _is_a_name(target) and target not in names:
            names[number] = target
    return names


def _matched(source: Source, given: list[str], may_rename: bool, settings: Settings) -> SourceClasses:
    own = source.classes
    by_look = {name.casefold(): name for name in given}
    unlisted = set(own.names) - set(given)
    respelled = {name: by_look[name.casefold()] for name in unlisted if name.casefold() in by_look}
    targets = _targets(own, settings)
    unmapped = [name for name, target in zip(own.names, targets, strict=True) if target is None]
    if not unmapped or respelled or {*own.names, *filter(_is_a_name, targets)} & set(given):
        goes_on = may_rename and given[: len(own.names)] == own.names  # the source's list was too short
        return replace(own, renames=respelled, has_final_numbers=goes_on)

    if source.dataset.names_from is None and source.dataset.goes_by_number():
        return SourceClasses()  # the names were only the format's usual ones
    for old_names in (own.names, unmapped):
        if may_rename and len(old_names) == len(given) and len(set(old_names)) == len(old_names):
            return replace(own, renames=dict(zip(old_names, given, strict=True)), has_final_numbers=False)
    raise UsageError(
        f"--names has {counted(len(given), 'name')}, and none of the {len(own.names):,} in {source}. "
        f"Say what each of those becomes, as in --remap '{unmapped[0]}={given[0]}' or --remap '{unmapped[0]}={DROP}'."
    )


def _require_numbers_to_borrow(source: Source, named: list[Source], do_agree: bool) -> None:
    """A bare val or test is numbered as the rest of its dataset. Beside other images of its split, it is a stranger."""
    is_stranger = any(each.dataset.splits.keys() & source.dataset.splits.keys() for each in named)
    if is_stranger or not do_agree or not any(each.dataset.goes_by_number() for each in named):
        raise UsageError(
            f"{source.path} states its classes as numbers, with no names, so they cannot be matched to those of "
            f"{named[0]}. Put a classes.txt beside its labels, or say what its numbers mean with --names."
        )


def _refuse_numbers_in_remap(named: list[Source], settings: Settings) -> None:
    names = {name for each in named for name in each.classes.names}
    numbers = [old for old in settings.class_map() if old.isdecimal() and old not in names]
    if numbers and sum(each.dataset.goes_by_number() for each in named) > 1:
        raise UsageError(f"remap maps {numbers[0]}, but the sources number their classes differently. Give its name.")
