"""Label Studio's JSON and JSON-MIN exports. Its coordinates are percentages."""

import math
import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
import numpy as np

from yoloprep.findings import Finding
from yoloprep.formats.drawing import Drawing, Point, ellipse, masked, turned_box
from yoloprep.formats.interface import Collection, Format, ListedImage, Malformed, one_by_one
from yoloprep.formats.syntax import parse_json
from yoloprep.geometry.masks import Mask, require_drawable
from yoloprep.model.image_names import is_image
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.support.text import excerpt

Json = dict[str, Any]
_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]*$)")  # which the user's own copy of the file lacks


def recognises(text: str) -> bool:
    keys = r'"(original_width|from_name|was_cancelled|(rectangle|polygon|brush|ellipse|keypoint)labels)"\s*:'
    return bool(re.match(r"\s*\[", text) and re.search(keys, text))


def list_images(text: str) -> Collection:
    collection = Collection([])
    for unparsed in parse_json(text, list[msgspec.Raw]):
        task = parse_json(unparsed, Json)
        path = _path_of(task.get("data", task))
        results = _results_of(task, path, collection.findings)
        if results is None:
            collection.findings.append(Finding("image-unfinished", path))
        else:
            share = msgspec.json.encode([task.get("id"), results])
            collection.images.append(ListedImage(path, share, other_path=_UPLOAD_PREFIX.sub("", path)))
    return collection


def _path_of(data: Json) -> str:
    """The server's address and its folders mean nothing here, so only the path's tail will be matched."""
    for value in data.values():
        if isinstance(value, str):
            url = urlsplit(value)
            path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
            if is_image(path):
                return path
    raise Malformed(f"a task names no image: {excerpt(str(data))}")


def _results_of(task: Json, path: str, findings: list[Finding]) -> list[Json] | None:
    """None if nobody has finished the task. Predictions are not labels."""
    if "data" not in task:  # JSON-MIN has each result's value and its other keys side by side
        values = [each for value in task.values() if isinstance(value, list) for each in value]
        return [each | {"value": each} for each in values if isinstance(each, dict)]
    annotations = task.get("annotations") or task.get("completions") or []
    done = [each for each in annotations if not each.get("was_cancelled")]
    if not done:
        return None
    if len(done) > 1:
        findings.append(Finding("label-alternative", f"{path} has {len(done)} annotations; the last one was read"))
    latest = max(reversed(done), key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""))
    return list(latest["result"])


def read_label_studio(share: str) -> Labels:
    task_id, results = parse_json(share, tuple[Any, list[Json]])
    regions: dict[Any, Json] = {}  # a region's shape and its class may be two results with one id
    for at, result in enumerate(results):
        region = regions.setdefault(result.get("id", at), {"value": {}})
        region |= result | {"value": region["value"] | result.get("value", {})}
    sizes = [(each["original_width"], each["original_height"]) for each in results if each.get("original_width")]
    width, height = map(float, sizes[0] if sizes else (1, 1))
    drawing = Drawing()
    for key, region in regions.items():
        if region["value"].keys() & {"x", "points", "rle", "vertices", "imageDataURL"}:
            _draw(drawing, key, region, width, height)
    labels = drawing.labels(width, height, None if task_id is None else str(task_id))
    return labels if sizes else labels._replace(in_pixels=False, stated_width=0, stated_height=0)


def _draw(drawing: Drawing, key: Any, region: Json, width: float, height: float) -> None:
    value = region["value"]
    names = [name for field, names in value.items() if field.endswith("labels") for name in names]
    name = str(names[0]).strip() if names else ""
    about = {"class_name": name, "source_id": key if isinstance(key, str) else None}
    radians = math.radians(float(value.get("rotation") or 0))

    def in_pixels(across: Any, down: Any) -> tuple[float, float]:
        return float(across) * width / 100, float(down) * height / 100

    if "rle" in value:
        drawing.add(masked(Mask.of(_brushed(value["rle"], int(height), int(width))), **about), key)
    elif "points" in value:
        drawing.add_polygon([each for x, y in value["points"] for each in in_pixels(x, y)], key, **about)
    elif "x" not in value:
        drawing.leave_out("a vector or a bitmask", name)
    elif "radiusX" in value:
        radii = in_pixels(value["radiusX"], value["radiusY"])
        drawing.add_polygon(ellipse(*in_pixels(value["x"], value["y"]), *radii, radians), key, **about)
    elif "height" in value:
        corner = in_pixels(value["x"], value["y"])
        drawing.add(_box(*corner, *in_pixels(value["width"], value["height"]), radians, about), key)
    else:
        drawing.add_point(Point(name, *in_pixels(value["x"], value["y"])), region.get("parentID"))


def _box(x: float, y: float, width: float, height: float, radians: float, about: Json) -> Instance:
    """It turns about its top left corner."""
    if not radians:
        return Instance.between((x, y, x + width, y + height), **about)
    centre_x = x + (width * math.cos(radians) - height * math.sin(radians)) / 2
    centre_y = y + (width * math.sin(radians) + height * math.cos(radians)) / 2
    return turned_box(centre_x, centre_y, width, height, radians, **about)


def _brushed(packed: list[int], height: int, width: int) -> np.ndarray:
    """The brush's bit stream holds an RGBA picture, in runs of one repeated word or of many different ones."""
    require_drawable(4 * height, width)
    bits = "".join(f"{byte:08b}" for byte in bytes(packed))
    at = 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        if at > len(bits):
            raise Malformed("a brush's rle is cut off")
        return int(bits[at - count : at], 2)

    if take(32) != 4 * height * width:
        raise Malformed(f"a brush's rle is not of {width}x{height} pixels")
    word_bits = take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    words = bytearray()
    while len(words) < 4 * height * width:
        is_repeated = take(1)
        length = take(length_bits[take(2)]) + 1
        words += bytes([take(word_bits)]) * length if is_repeated else bytes(take(word_bits) for _ in range(length))
    return np.frombuffer(words, np.uint8)[3 : 4 * height * width : 4].reshape(height, width) > 0


FORMAT = Format(
    "label-studio",
    "Label Studio JSON",
    (".json",),
    recognises,
    one_by_one(read_label_studio),
    expects="Each region needs a label and its coordinates. Correct the task in Label Studio, and export it again.",
    list_images=list_images,
)
