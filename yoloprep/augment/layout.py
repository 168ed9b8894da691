"""The plan of a batch: all that the planners tell the renderer."""

from typing import NamedTuple

import numpy as np

# A sample is made of scenes: its own, one that is mixed with it, and one that fills a rectangle of it.
SCENES = 3
OWN_SCENE, MIXED_SCENE, CUT_SCENE = range(SCENES)
CUTS = 3  # rectangles that a cutmix may choose from
MOSAIC_LAYERS = 4
NO_IMAGE = -1
NO_STENCIL = -1

# One source image in one sample. The layers of a scene do not overlap, but for pasted ones, which come last.
LAYER = np.dtype(
    [
        ("image", np.int64),
        ("to_output", np.float64, (3, 3)),  # from the source's unit square to output pixels
        ("window_xyxy", np.float64, (4,)),  # the part that is shown; what lies beyond the unit square is backdrop
        ("backdrop_rgb", np.uint16, (3,)),
        ("hsv", np.float64, (3,)),  # turns of hue, then gains of saturation and value
        ("full_area", np.float64),  # the source's area in output pixels, for the box filter
        ("place_xywh", np.float64, (4,)),  # on its scene's plane, before the warp
        ("is_pasted", np.bool_),  # only the objects that are chosen of it are shown
        ("stencil", np.int64),  # of those, once they are
    ],
    align=True,
)

# What holds for a whole sample.
SAMPLE = np.dtype(
    [
        ("scene_starts", np.int64, (SCENES + 1,)),  # each scene's first layer, and the count of layers
        ("cuts_xyxy", np.float64, (CUTS, 4)),
        ("cut_xyxy", np.int64, (4,)),  # the one that is chosen, once the objects are placed; else zeros
        ("mixed_weight", np.int64),  # in 256ths
        ("hsv", np.float64, (3,)),
        ("fill_rgb", np.uint16, (3,)),  # where no layer lies
        ("letterbox_xywh", np.int64, (4,)),  # where the image lay before any warp; zeros if that means nothing
        ("is_bgr", np.bool_),
        ("blurred", np.bool_),
        ("noise_seed", np.int64),  # 0 for no noise
    ],
    align=True,
)

# One object in one sample. Its boxes are in output pixels.
PLACED = np.dtype(
    [
        ("sample", np.int64),
        ("scene", np.int64),
        ("layer", np.int64),
        ("instance", np.int64),
        ("box_xyxy", np.float64, (4,)),
        ("view_xyxy", np.float64, (4,)),  # where its scene is seen: the frame, or a cutmix's rectangle
        ("rival_xyxy", np.float64, (4,)),  # its box as copy-paste compares it with others
        ("rank", np.float64),  # for sorting
        ("first_bits", np.int64),  # the first row of its mask, among its sample's
    ],
    align=True,
)


class Images(NamedTuple):
    """What the planners know of the images."""

    size_hw: np.ndarray  # at the training size
    mean_rgb: np.ndarray


class Partners(NamedTuple):
    """The images that may join a mosaic or a mixup."""

    images: np.ndarray
    cumulative_weights: np.ndarray  # empty if all are equally likely


class Frame(NamedTuple):
    """A sample is laid out at one size, and may be rendered at another."""

    height: int
    width: int
    out_height: int
    out_width: int
