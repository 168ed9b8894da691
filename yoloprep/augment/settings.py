"""What training does to its images."""

import math
import numbers
import os
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache
from typing import Any, Literal, Self

import numpy as np

from yoloprep.augment.presets import NO_GEOMETRY_OR_COLOUR, PRESETS, TRAINER_KEYS
from yoloprep.errors import UsageError, explained
from yoloprep.support.keywords import public

MAX_ZOOM = 16


def _setting(default: float, high: float, low: float = 0) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True, repr=False)
class Augment:
    """A recipe of augmentations. The names and the defaults are those of Ultralytics' hyperparameters.

    Args:
        mosaic, mixup, cutmix, fliplr, flipud, bgr: Chances, from 0 to 1.
        copy_paste, copy_paste_mode: The share of the candidates that are pasted, and whether they are a sample's own
            objects in a mirror ("flip") or another sample's ("mixup"). It needs outlines.
        close_mosaic: How many of the last epochs have no mosaic, mixup, cutmix or pasting. The loader then needs
            `epochs`.
        degrees, translate, scale, shear, perspective: One random warp, each within plus or minus its value. `scale` may
            also be the least and the greatest zoom, such as (0.5, 2).
        hsv_h, hsv_s, hsv_v: A shift of the whole sample's colours.
        fill: The grey of the padding.
        multi_scale, multi_scale_px, multi_scale_every: Every so many batches, a new size within this share or these
            pixels of `img_size`.
        cut_mosaic, jitter, stretch, hue, saturation, exposure, even_mixup, blur, blur_radius, blur_spares_boxes, noise,
            noise_sigma: Darknet's. docs/augmentation.md explains each.
        min_box_side, max_box_aspect, min_box_area, min_polygon_area: What a box must have to be kept.

    Example:
        >>> augment = yoloprep.Augment(degrees=10, mixup=0.1)
        >>> loader = yoloprep.create_dataloader("cache", augment=augment)
    """

    mosaic: float = _setting(1.0, high=1)
    close_mosaic: int = _setting(0, high=2**30)
    degrees: float = _setting(0.0, high=180)
    translate: float = _setting(0.1, high=1)
    scale: float | tuple[float, float] = _setting(0.5, high=1)
    shear: float = _setting(0.0, high=89)
    perspective: float = _setting(0.0, high=0.001)
    mixup: float = _setting(0.0, high=1)
    cutmix: float = _setting(0.0, high=1)
    copy_paste: float = _setting(0.0, high=1)
    copy_paste_mode: Literal["flip", "mixup"] = "flip"
    hsv_h: float = _setting(0.015, high=1)
    hsv_s: float = _setting(0.7, high=1)
    hsv_v: float = _setting(0.4, high=1)
    flipud: float = _setting(0.0, high=1)
    fliplr: float = _setting(0.5, high=1)
    bgr: float = _setting(0.0, high=1)
    fill: int = _setting(114, high=255)

    multi_scale: float = _setting(0.0, high=0.9)
    multi_scale_px: int = _setting(0, high=4096)
    multi_scale_every: int = _setting(1, low=1, high=2**30)

    # Darknet's
    cut_mosaic: float = _setting(0.0, high=1)
    jitter: float = _setting(0.0, high=0.45)
    stretch: bool = _setting(False, high=1)
    hue: float = _setting(0.0, high=0.5)
    saturation: float = _setting(1.0, low=1, high=3.9)
    exposure: float = _setting(1.0, low=1, high=3.9)
    even_mixup: bool = _setting(False, high=1)
    blur: float = _setting(0.0, high=1)
    blur_radius: int = _setting(8, low=1, high=64)
    blur_spares_boxes: bool = _setting(False, high=1)
    noise: float = _setting(0.0, high=1)
    noise_sigma: float = _setting(10.0, high=127)

    # The box filter
    min_box_side: float = _setting(2.0, high=8192)
    max_box_aspect: float = _setting(100.0, low=1, high=math.inf)
    min_box_area: float = _setting(0.1, high=1)
    min_polygon_area: float = _setting(0.01, high=1)

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))
        if self.mosaic == 1 and (self.cut_mosaic or self.jitter or self.stretch):
            raise UsageError("cut_mosaic, jitter and stretch act on samples that `mosaic` leaves. Lower mosaic from 1.")
        if self.multi_scale and self.multi_scale_px:
            raise UsageError("Give multi_scale or multi_scale_px, not both.")

    def __repr__(self) -> str:
        changed = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return f"Augment({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """The recipe of `v3`, `v4`, `v5` or `ultralytics`, with any of its settings changed.

        Example:
            >>> yoloprep.Augment.preset("v4", blur=0.5)
        """
        if name not in PRESETS:
            raise UsageError(f"There is no preset called {name!r}. There are: {', '.join(PRESETS)}.")
        return cls(**PRESETS[name] | changes)

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str], **changes: Any) -> Self:
        """The recipe of a hyp.yaml, or of Ultralytics' args.yaml or default.yaml, with any of its settings changed.

        In a hyp.yaml, keys for the optimiser and the loss are passed over, and other unknown keys are errors.
        """
        from yoloprep.storage.yaml_file import read_yaml

        with explained():
            document = read_yaml(os.fspath(path)).values
        values: dict[str, Any] = {name: _number(text) for name, text in document.items() if name not in TRAINER_KEYS}
        try:
            if {"task", "mode"} <= values.keys():
                values = _from_trainer_arguments(values)
            return cls(**values | changes)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    @property
    def is_multi_scale(self) -> bool:
        return bool(self.multi_scale or self.multi_scale_px)

    def for_channels(self, channels: int) -> Self:
        """Only RGB has colours. Grey still has a value, and other bands keep theirs."""
        if channels == 3:
            return self
        without_colour = replace(self, hsv_h=0, hsv_s=0, hue=0, saturation=1, bgr=0)
        return without_colour if channels == 1 else replace(without_colour, hsv_v=0, exposure=1)

    def without_mosaic(self) -> Self:
        """As trainers finish: with one image in each sample."""
        return replace(self, mosaic=0, cut_mosaic=0, mixup=0, cutmix=0, copy_paste=0)


Augment.__init__ = public()(Augment.__init__)  # type: ignore[method-assign]  # dataclass writes it after any decorator


def _checked(setting: Any, value: Any) -> Any:
    """The value as its setting's type."""
    if setting.name == "copy_paste_mode":
        if value not in ("flip", "mixup"):
            raise UsageError(f"copy_paste_mode must be flip or mixup, not {value!r}.")
        return value
    if setting.name == "scale" and isinstance(value, tuple | list):
        are_numbers = len(value) == 2 and all(isinstance(each, numbers.Real) for each in value)
        if not (are_numbers and 0 < value[0] <= value[1] <= MAX_ZOOM):
            raise UsageError(
                f"scale must be the least zoom and the greatest, over 0 and up to {MAX_ZOOM}, not {value!r}."
            )
        return float(value[0]), float(value[1])
    low, high = setting.metadata["range"]
    kind = type(setting.default)
    in_range = isinstance(value, numbers.Real) and low <= float(value) <= high
    if not in_range or (kind is not float and kind(value) != value):
        noun = "number" if kind is float else "whole number"
        raise UsageError(f"{setting.name} must be a {noun} from {low:g} to {high:g}, not {value!r}.")
    return kind(value)


def _from_trainer_arguments(values: dict[str, Any]) -> dict[str, Any]:
    """Ultralytics keeps all its settings in one file, and each release has more."""
    if values.get("augmentations") not in (None, "", "null", []):
        raise UsageError(
            "its augmentations are not supported. Delete them, and pass them to the loader as a transform."
        )
    known = {setting.name for setting in fields(Augment)}
    recipe = {name: value for name, value in values.items() if name in known and value not in ("", "null")}
    if recipe.get("multi_scale") == 1:  # it was once a switch
        recipe["multi_scale"] = 0.5
    return recipe


def _number(text: object) -> object:
    if isinstance(text, list):
        return [_number(each) if isinstance(each, str) else None for each in text]
    spelled = str(text).lower().replace(",", ".")
    try:
        return float({"true": "1", "false": "0"}.get(spelled, spelled))
    except ValueError:
        return text


_NUMBERS = [setting.name for setting in fields(Augment) if setting.name != "copy_paste_mode"]
RECIPE = np.dtype([(name, np.float64) for name in (*_NUMBERS, "augmenting", "scale_centre", "pastes_mirrored")])


@cache
def recipe_of(augment: Augment | None) -> np.ndarray:
    """The settings as compiled code reads them."""
    values = asdict(Augment(**NO_GEOMETRY_OR_COLOUR) if augment is None else augment)
    values["augmenting"] = augment is not None
    values["pastes_mirrored"] = values["copy_paste"] > 0 and values["copy_paste_mode"] == "flip"
    values["scale_centre"] = 1
    if isinstance(values["scale"], tuple):
        low, high = values["scale"]
        values |= {"scale_centre": (low + high) / 2, "scale": (high - low) / 2}
    return np.array([tuple(values[name] for name in RECIPE.names or ())], RECIPE)
