"""What a stored pixel is. It is the same for a whole cache."""

from dataclasses import dataclass, replace
from typing import Any

from yoloprep.model.facts import DatasetFacts
from yoloprep.settings import Settings, ValueRange, value_range_text

RGB = 3


@dataclass(frozen=True)
class PixelFormat:
    """Images are rows of pixels, with a byte for each channel."""

    channels: int = RGB
    value_range: ValueRange | None = None  # with None, any deep image was scaled by itself

    @classmethod
    def of(cls, facts: DatasetFacts) -> PixelFormat:
        return cls(facts.channels or RGB, facts.value_range)

    def applied_to(self, settings: Settings) -> Settings:
        """Settings that decode to this format, whatever the user left to the data."""
        value_range = None if settings.bit_depth else value_range_text(self.value_range)
        return replace(settings, channels=self.channels, value_range=value_range)

    def shape_of(self, height: int, width: int) -> tuple[int, int, int]:
        return height, width, self.channels

    def bytes_of(self, height: Any, width: Any) -> Any:
        """Of one image, or of each in two int64 arrays."""
        return height * width * self.channels


def as_rgb(pixels: Any) -> Any:
    """To look at (H, W, C): its first three bands, or the first in grey."""
    return pixels[..., :RGB] if pixels.shape[2] >= RGB else pixels[..., :1].repeat(RGB, axis=2)
