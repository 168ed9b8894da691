"""What a stored pixel is. It is the same for a whole cache."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PixelFormat:
    """Images are rows of pixels, with a byte for each channel."""

    channels: int = 3
    # The values of a deep image that become 0 and 255. With None, each such image is scaled by the bits that it uses.
    value_range: tuple[float, float] | None = None

    @classmethod
    def for_bit_depth(cls, bit_depth: int | None) -> "PixelFormat":
        return cls(value_range=(0.0, 2.0**bit_depth - 1) if bit_depth else None)

    @property
    def bit_depth(self) -> int | None:
        """That which gives this range."""
        return int(self.value_range[1]).bit_length() if self.value_range else None

    def shape_of(self, height: int, width: int) -> tuple[int, int, int]:
        return height, width, self.channels

    def bytes_of(self, height: Any, width: Any) -> Any:
        """Of one image, or of each in two int64 arrays."""
        return height * width * self.channels
