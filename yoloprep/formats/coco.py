"""COCO JSON. Each image's annotations are cut out as they are, and parsed later by the workers."""

import math
import re
from typing import Any

import msgspec

from yoloprep.findings import Finding
from yoloprep.formats.interface import Collection, Format, ListedImage, one_by_one
from yoloprep.geometry.masks import Mask
from yoloprep.model.facts import DatasetFacts, SourceId
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels, refused
from yoloprep.support.text import excerpt

_NOT_FINITE = re.compile(r"(?<=[\[,:\s])(NaN|-?Infinity)(?=\s*[\],}])")


class _Image(msgspec.Struct, gc=False):
    id: SourceId
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: SourceId
    name: str | int
    keypoints: list[str | int] | None = None


class _Document(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[msgspec.Raw] = []


class _Owners(msgspec.Struct, gc=False):
    """What listing reads of an annotation."""

    image_id: SourceId
    category_id: SourceId | None = None


class _RunLengths(msgspec.Struct):
    size: Any = None
    counts: Any = None


class _Annotation(msgspec.Struct, gc=False):
    id: Any = None
    bbox: list[float] | None = None
    segmentation: list[list[float] | float] | _RunLengths | None = None
    keypoints: list[float] | None = None
    iscrowd: bool | float | None = False


# An image's share: its id, its stated width and height, and each annotation beside the name of its class.
_decode_share = msgspec.json.Decoder(tuple[str, float, float, list[tuple[str, _Annotation]]], strict=False).decode
_decode_owners = msgspec.json.Decoder(_Owners, strict=False).decode


def recognises(text: str) -> bool:
    return bool(re.search(r'"(images|annotations|categories)"\s*:\s*\[', text))


def list_images(text: str) -> Collection:
    if "NaN" in text or "Infinity" in text:  # Python writes these. As null, they cost one image and not the file.
        text = _NOT_FINITE.sub("null", text)
    try:
        document = msgspec.json.decode(text, type=_Document, strict=False)
        owners = [_decode_owners(annotation) for annotation in document.annotations]
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"is not COCO JSON: {error}. It needs the lists images, annotations and categories.") from None
    categories = sorted(document.categories, key=lambda category: str(category.id).zfill(20))
    names = {str(category.id): str(category.name) for category in categories}

    by_image: dict[str, list[tuple[str, msgspec.Raw]]] = {str(image.id): [] for image in document.images}
    if len(by_image) < len(document.images):
        raise ValueError("gives one id to several images, so their annotations cannot be told apart. Renumber them.")
    findings = []
    for owner, annotation in zip(owners, document.annotations, strict=True):
        name = names.get(str(owner.category_id), f"category_id {owner.category_id}")
        if str(owner.image_id) in by_image:
            by_image[str(owner.image_id)].append((name, annotation))
        else:
            findings.append(Finding("label-orphan", f"an annotation of image_id {owner.image_id}"))

    images = []
    for image in document.images:
        share = str(image.id), image.width or 0, image.height or 0, by_image[str(image.id)]
        images.append(ListedImage(image.file_name, msgspec.json.encode(share)))
    return Collection(images, _facts(categories), findings)


def _facts(categories: list[_Category]) -> DatasetFacts:
    ids: dict[str, SourceId] = {}
    for category in categories:
        ids.setdefault(str(category.name), category.id)
    keypoint_counts = {len(category.keypoints) for category in categories if category.keypoints}
    kpt_shape = (keypoint_counts.pop(), 3) if len(keypoint_counts) == 1 else None
    return DatasetFacts(names=list(ids), kpt_shape=kpt_shape, category_ids=ids)


def parse_coco(share: bytes) -> Labels:
    try:
        image_id, width, height, annotations = _decode_share(share)
    except (msgspec.DecodeError, RecursionError) as error:
        return refused("label-malformed", excerpt(str(error)))
    instances: list[Instance] = []
    crowds: list[Instance] = []
    findings = []
    for name, annotation in annotations:
        if annotation.iscrowd:
            findings.append(Finding("box-crowd", f"class {name}"))
        try:
            instance = _instance(name, annotation, findings)
        except ValueError as error:
            if annotation.iscrowd:  # training does without it anyway
                continue
            return refused("label-malformed", str(error))
        (crowds if annotation.iscrowd else instances).append(instance)
    if not math.isfinite(width + height):
        width = height = 0
    return Labels(instances, findings, crowds, True, width, height, image_id)


def _instance(name: str, annotation: _Annotation, findings: list[Finding]) -> Instance:
    stated = annotation.segmentation if isinstance(annotation.segmentation, list) else []
    parts = [part for part in stated if isinstance(part, list) and len(part) >= 6 and len(part) % 2 == 0]
    keypoints = annotation.keypoints or []
    mask = _mask(annotation, findings)
    rest: dict[str, Any] = {
        "class_name": name,
        "source_id": None if annotation.id is None else str(annotation.id),
        "mask": mask,
        "keypoints": keypoints,
    }
    if annotation.bbox and len(annotation.bbox) == 4:
        x, y, width, height = annotation.bbox
        instance = Instance(x, y, x + width, y + height, parts=parts, **rest)
    elif parts and not annotation.bbox:
        instance = Instance.around(parts, **rest)
    elif mask and not annotation.bbox:
        instance = Instance(*mask.box_xyxy(), **rest)
    else:
        raise ValueError(f"a bbox must be [x, y, width, height], not {excerpt(str(annotation.bbox))}")
    total = instance.x1 + instance.y1 + instance.x2 + instance.y2 + sum(map(sum, parts)) + sum(keypoints)
    if len(keypoints) % 3 or not math.isfinite(total):
        raise ValueError(f"an annotation of class {name} has broken coordinates")
    return instance


def _mask(annotation: _Annotation, findings: list[Finding]) -> Mask | None:
    runs = annotation.segmentation
    if not isinstance(runs, _RunLengths) or not runs.counts:
        return None
    try:
        height, width, counts = msgspec.convert([*(runs.size or ()), runs.counts], tuple[int, int, str | list[int]])
        return Mask.checked(height, width, counts)
    except (ValueError, TypeError, OverflowError) as error:
        if not annotation.iscrowd:
            findings.append(Finding("shape-unreadable", excerpt(str(error))))
        return None


FORMAT = Format("coco", ".json", recognises, one_by_one(parse_coco), list_images=list_images)
