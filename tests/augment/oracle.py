"""A plan drawn the plain way, with OpenCV."""

import cv2
import numpy as np

from yoloprep.augment.kernel.render import group_for, render
from yoloprep.augment.layout import Frame, Images, Partners
from yoloprep.augment.plan.samples import plan
from yoloprep.augment.settings import recipe_of
from yoloprep.cache.pixels import LEAD_BYTES

HALF = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV has pixel centres at whole numbers


def planned(images, augment, position, height, width, seed=0):
    sizes = np.array([image.shape[:2] for image in images], np.int32)
    means = np.array([np.resize(image.mean((0, 1)), 3) for image in images]).astype(np.uint8)
    everyone, frame = Partners(np.arange(len(images)), np.empty(0)), Frame(height, width, height, width)
    return plan(recipe_of(augment), Images(sizes, means), everyone, frame, seed, 0, np.array([position]))


def in_memory(images, layers):
    """Copies with readable bytes before them, each layer's address among those, and their sizes."""
    held = [np.concatenate([np.zeros(LEAD_BYTES, np.uint8), image.ravel()]) for image in images]
    addresses = np.array([memory.ctypes.data + LEAD_BYTES for memory in held])[layers["image"]]
    return held, addresses, np.array([image.shape[:2] for image in images], np.int32)


def by_kernel(images, samples, layers, height, width):
    """The output lies between guard bytes, which must survive."""
    _held, addresses, stored_hw = in_memory(images, layers)
    channels = images[0].shape[2]
    guarded = np.full(channels * height * width + 128, 0xAB, np.uint8)
    out = guarded[64:-64].reshape(1, channels, height, width)
    no_stencils = np.zeros((0, 0, 0), np.uint64)
    render(samples, layers, no_stencils, addresses, stored_hw, out, group_for(channels))
    assert (guarded[:64] == 0xAB).all() and (guarded[-64:] == 0xAB).all()
    return out[0].transpose(1, 2, 0)


def shift_hsv(rgb, hsv):
    converted = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    converted[..., 0] = (converted[..., 0] + 360 * hsv[0]) % 360
    converted[..., 1:] = np.minimum(converted[..., 1:] * hsv[1:], 1)
    return np.rint(cv2.cvtColor(converted, cv2.COLOR_HSV2RGB) * 255).astype(np.uint8)


def by_opencv(images, sample, layers, height, width):
    """The picture, and which pixels lie so near an edge of a layer that either side may claim them."""
    scenes = np.full((2, height, width, 3), sample["fill_rgb"], np.uint8)
    doubtful = np.zeros((height, width), bool)
    centres = np.stack([*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5), np.ones((height, width))], -1)
    for k, layer in enumerate(layers[: sample["scene_starts"][2]]):
        image = images[layer["image"]]
        matrix = np.linalg.inv(HALF) @ layer["to_output"] @ np.diag([1 / image.shape[1], 1 / image.shape[0], 1]) @ HALF
        warped = cv2.warpPerspective(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        unit = centres @ np.linalg.inv(layer["to_output"]).T
        points, window = unit[..., :2] / unit[..., 2:], layer["window_xyxy"]
        in_window = np.minimum(points - window[:2], window[2:] - points).min(-1)
        in_image = np.minimum(points, 1 - points).min(-1)
        warped[in_image < 0] = layer["backdrop_rgb"]
        inside = (in_window > 0) & (unit[..., 2] > 0)
        scenes[int(k >= sample["scene_starts"][1])][inside] = shift_hsv(warped, layer["hsv"])[inside]
        doubtful |= np.minimum(np.abs(in_window), np.abs(in_image)) < 1e-6
    weight = sample["mixed_weight"] / 256
    return shift_hsv(cv2.addWeighted(scenes[0], 1 - weight, scenes[1], weight, 0), sample["hsv"]), doubtful
