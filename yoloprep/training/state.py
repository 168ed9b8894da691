"""Where a loader is, and what must be the same for it to go on from there."""

from dataclasses import asdict, dataclass, field
from typing import Any

from yoloprep.errors import UsageError
from yoloprep.training.dataset import ShardDataset
from yoloprep.training.order import Leg

STATE_VERSION = 1


@dataclass
class Cursor:
    """An epoch may be run in several legs, each with its own number of ranks and batch size."""

    epoch: int
    legs: list[Leg] = field(default_factory=list)
    finished: bool = False
    class_maps: list[float] | None = None  # that this epoch was drawn with


def identity_of(dataset: ShardDataset, **loader_settings: Any) -> dict[str, Any]:
    """All that decides an epoch's samples."""
    augment, framing = dataset.augment, asdict(dataset.framing)
    if not (dataset.framing.rect or (augment and (augment.multi_scale or augment.multi_scale_px))):
        del framing["batch_size"]
    settings = {"seed": dataset.seed, **framing, **(asdict(augment) if augment else {}), **loader_settings}
    # As text, since JSON has no infinity.
    return {"data": dataset.catalog.signature, "augment": str(bool(augment))} | {k: str(v) for k, v in settings.items()}


def check_state(state: dict[str, Any], identity: dict[str, Any], dataset: ShardDataset) -> None:
    if not isinstance(state, dict) or state.get("version") != STATE_VERSION:
        raise UsageError("This is not a state from this version's Loader.state_dict().")
    remedy = "To go on regardless, call set_epoch instead of load_state_dict."
    if state["identity"]["data"] != identity["data"]:
        raise UsageError(f"This state is from different data: the images or their labels have changed. {remedy}")
    if state["window"] and state["legs"] and not state["finished"] and state["window"][2] != dataset.catalog.layout:
        raise UsageError(
            f"This state is from the middle of a windowed epoch, and the shards have changed since. {remedy}"
        )
    for name, value in identity.items():
        if (saved := state["identity"].get(name)) != value:
            raise UsageError(f"This state was saved with {name}={saved}, and this loader has {value}. {remedy}")
