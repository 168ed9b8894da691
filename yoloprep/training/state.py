"""Where a loader is, and what must be the same for it to go on from there."""

import json
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from yoloprep.cache.catalog import Catalog
from yoloprep.errors import UsageError
from yoloprep.training.order.batching import EpochSegment
from yoloprep.training.order.schedule import Schedule
from yoloprep.training.order.window import Window

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
ClassMaps = list[float] | None
# What the settings were before a state recorded them.
_ADDED_SETTINGS = {
    "cutmix": "0.0",
    "copy_paste": "0.0",
    "copy_paste_mode": "flip",
    "bgr": "0.0",
    "keep_aspect": "True",
    "drop_last": "False",
}
_REMEDY = "To go on regardless, call set_epoch instead of load_state_dict."


@dataclass
class Cursor:
    epoch: int
    segments: list[EpochSegment] = field(default_factory=list)
    class_maps: ClassMaps = None  # that this epoch was drawn with
    finished: bool = False
    begun: bool = False  # by this loader, rather than by the one whose state it loaded

    @property
    def next_epoch(self) -> int:
        """The epoch that an iteration would give, or go on with."""
        return self.epoch + 1 if self.begun or self.finished else self.epoch


class SavedState(msgspec.Struct):
    """Loader state 1, which every later release loads."""

    version: Literal[1]
    identity: dict[str, str]
    window: tuple[Positive, Positive, str] | None  # a Window, and the layout of the shards
    epoch: Count
    segments: list[tuple[Positive, Positive, Count]] = msgspec.field(name="legs")
    finished: bool = False
    mosaic_closed: bool = False
    class_maps: tuple[ClassMaps, ClassMaps] = (None, None)  # this epoch's, and the next one's

    @classmethod
    def of(cls, state: Any) -> SavedState:
        try:
            return msgspec.convert(state, cls)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"This is not a state from Loader.state_dict(), or is from a newer yoloprep: {error}"
            ) from None

    def as_plain_values(self) -> dict[str, Any]:
        return dict(json.loads(msgspec.json.encode(self)))

    def cursor(self) -> Cursor:
        segments = [EpochSegment(*each) for each in self.segments]
        return Cursor(self.epoch, segments, self.class_maps[0], self.finished)

    def saved_window(self) -> Window | None:
        return Window(*self.window[:2]) if self.window else None

    def require_same(self, identity: dict[str, str], catalog: Catalog) -> None:
        if self.identity.get("data") != identity["data"]:
            raise UsageError(f"This state is from different data: the images or their labels have changed. {_REMEDY}")
        is_mid_epoch = self.segments and not self.finished
        if self.window and is_mid_epoch and self.window[2] != catalog.layout:
            raise UsageError(
                f"This state is from the middle of a windowed epoch, and the shards have changed since. {_REMEDY}"
            )
        for name, value in identity.items():
            saved = self.identity.get(name, _ADDED_SETTINGS.get(name))
            if saved != value:
                raise UsageError(f"This state was saved with {name}={saved}, and this loader has {value}. {_REMEDY}")


def identity_of(schedule: Schedule, catalog: Catalog) -> dict[str, str]:
    """All that decides an epoch's samples. As text, since JSON has no infinity."""
    augment = schedule.augment
    framing = asdict(schedule.framing)
    batches_shape_the_epoch = schedule.framing.rect or schedule.drop_last or (augment and augment.is_multi_scale)
    if not batches_shape_the_epoch:
        del framing["batch_size"]
    settings = {
        "data": catalog.signature,
        "augment": augment is not None,
        "seed": schedule.seed,
        **framing,
        **(asdict(augment) if augment else {}),
        "shuffle": schedule.shuffle,
        "drop_last": schedule.drop_last,
        "image_weights": schedule.image_weights,
        "repeat_threshold": schedule.repeat_threshold,
    }
    return {name: str(value) for name, value in settings.items()}
