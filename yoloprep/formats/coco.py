"""COCO JSON. Each image's annotations are cut out as they are, and parsed later by the workers."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
import numpy as np

from yoloprep.findings import Finding
from yoloprep.formats.drawing import box_turned_by, is_polygon, masked
from yoloprep.formats.interface import MISSHAPEN, Collection, Format, ListedImage, Malformed, one_by_one, problem_of
from yoloprep.formats.syntax import parse_json
from yoloprep.geometry.masks import Mask
from yoloprep.model.facts import DatasetFacts, SourceId, Task
from yoloprep.model.instances import Instance
from yoloprep.model.labels import Labels
from yoloprep.model.pixel_format import RGB
from yoloprep.settings import MAX_CHANNELS, MAX_KEYPOINTS
from yoloprep.support.text import excerpt

MAX_BYTES = 8 * 2**30


class _Image(msgspec.Struct, gc=False):
    id: SourceId
    file_name: str | None = None
    coco_url: str = ""  # LVIS has only this
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: SourceId
    name: str | int
    supercategory: Any = None
    keypoints: list[str | int] | None = None


class OwnFacts(msgspec.Struct, omit_defaults=True):
    """What an export records that COCO has no place for."""

    names: list[str] = []  # in the order of their classes, which need not be that of their ids
    task: Task | None = None
    kpt_shape: tuple[Annotated[int, msgspec.Meta(ge=1, le=MAX_KEYPOINTS)], Literal[2, 3]] | None = None
    flip_idx: list[Annotated[int, msgspec.Meta(ge=0, le=MAX_KEYPOINTS)]] | None = None
    channels: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHANNELS)] = RGB


class _Document(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[msgspec.Raw] = []
    yoloprep: OwnFacts | None = None


class _Owners(msgspec.Struct, gc=False):
    """What listing reads of an annotation."""

    image_id: SourceId
    category_id: SourceId | None = None
    iscrowd: Any = False


class _Annotation(msgspec.Struct, gc=False):
    id: Any = None
    bbox: list[float] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    keypoints: list[float] | None = None
    iscrowd: bool | float | None = False
    attributes: Any = None  # CVAT's


class _Share(msgspec.Struct, array_like=True):
    image_id: str
    width: float
    height: float
    only_crowds: bool  # in the whole file
    annotations: list[tuple[str, msgspec.Raw]]  # each beside the name of its class


_decode_owners = msgspec.json.Decoder(_Owners, strict=False).decode
_decode_annotation = msgspec.json.Decoder(_Annotation, strict=False).decode
_decode_polygons = msgspec.json.Decoder(list[list[float]] | None, strict=False).decode


def recognises(text: str) -> bool:
    return bool(re.match(r"\s*\{", text) and re.search(r'"(images|annotations|categories)"\s*:\s*\[', text))


def list_images(text: str) -> Collection:
    document = parse_json(text, _Document)
    owners = [_decode_owners(annotation) for annotation in document.annotations]
    categories = sorted(document.categories, key=lambda category: str(category.id).zfill(20))
    names = {str(category.id): str(category.name) for category in categories}

    by_image: dict[str, list[tuple[str, msgspec.Raw]]] = {str(image.id): [] for image in document.images}
    if len(by_image) < len(document.images):
        raise Malformed("it gives one id to several images, so their annotations cannot be told apart. Renumber them")
    findings = []
    for owner, annotation in zip(owners, document.annotations, strict=True):
        name = names.get(str(owner.category_id), f"category_id {owner.category_id}")
        if str(owner.image_id) in by_image:
            by_image[str(owner.image_id)].append((name, annotation))
        else:
            findings.append(Finding("label-orphan", f"an annotation of image_id {owner.image_id}"))

    only_crowds = bool(owners) and not document.yoloprep and all(owner.iscrowd in (1, "1") for owner in owners)
    images = []
    for image in document.images:
        share = _Share(str(image.id), image.width or 0, image.height or 0, only_crowds, by_image[str(image.id)])
        images.append(ListedImage(_path_of(image), msgspec.json.encode(share)))
    if _starts_with_a_parent(categories) and not any(str(owner.category_id) == "0" for owner in owners):
        del categories[0]
    return Collection(images, _facts(categories, document.yoloprep or OwnFacts(), findings), findings)


def _path_of(image: _Image) -> str:
    path = image.file_name or "/".join(urlsplit(image.coco_url).path.split("/")[-2:])
    if not path:
        raise Malformed(f"the image with the id {image.id} has no file_name")
    return path


def _starts_with_a_parent(categories: list[_Category]) -> bool:
    """Roboflow's category 0 is the name of the project, and the supercategory of all the others."""
    parents = {str(category.supercategory) for category in categories[1:]}
    return bool(parents) and str(categories[0].id) == "0" and parents == {str(categories[0].name)}


def _facts(categories: list[_Category], own: OwnFacts, findings: list[Finding]) -> DatasetFacts:
    ids: dict[str, SourceId] = {}
    for category in categories:
        first = ids.setdefault(str(category.name), category.id)
        if first != category.id:
            findings.append(Finding("class-merged", f"the ids {first} and {category.id}", str(category.name)))
    keypoint_lists = {tuple(map(str, category.keypoints)) for category in categories if category.keypoints}
    keypoint_counts = set(map(len, keypoint_lists))
    kpt_shape = (keypoint_counts.pop(), 3) if len(keypoint_counts) == 1 else None
    places = {name: place for place, name in enumerate(own.names)}
    return DatasetFacts(
        names=sorted(ids, key=lambda name: places.get(name, len(places))),
        task=own.task,
        kpt_shape=own.kpt_shape or kpt_shape,
        flip_idx=own.flip_idx,
        channels=None if own.channels == RGB else own.channels,
        category_ids=ids,
        keypoint_names=list(keypoint_lists.pop()) if len(keypoint_lists) == 1 else None,
    )


def read_coco(text: str) -> Labels:
    share = msgspec.json.decode(text, type=_Share)
    instances = []
    crowds = []
    findings: list[Finding] = []
    for name, stated in share.annotations:
        annotation = _decode_annotation(stated)
        if not annotation.iscrowd:
            instances.append(_instance(name, annotation, findings))
        elif share.only_crowds or _is_cvats_mask(annotation):
            findings.append(Finding("crowd-is-object", f"class {name}"))
            instances.append(_instance(name, annotation, findings))
        else:
            findings.append(Finding("box-crowd", f"class {name}"))
            crowds += _crowd(name, annotation)
    return Labels(instances, findings, crowds, True, share.width, share.height, share.image_id)


def _is_cvats_mask(annotation: _Annotation) -> bool:
    """CVAT marks every mask as a crowd, since COCO keeps run lengths for those."""
    is_cvats = isinstance(annotation.attributes, dict) and "occluded" in annotation.attributes
    return is_cvats and bytes(annotation.segmentation).startswith(b"{")


def _crowd(name: str, annotation: _Annotation) -> list[Instance]:
    """Nothing if it is damaged: training does without it anyway."""
    try:
        return [_instance(name, annotation, [])._replace(keypoints=())]
    except MISSHAPEN:
        return []


def _instance(name: str, annotation: _Annotation, findings: list[Finding]) -> Instance:
    try:
        parts, mask = _outline(annotation.segmentation)
    except MISSHAPEN as error:
        findings.append(Finding("shape-unreadable", problem_of(error)))
        parts, mask = [], None
    about: dict[str, Any] = {
        "class_name": name,
        "source_id": None if annotation.id is None else str(annotation.id),
        "keypoints": annotation.keypoints or [],
    }
    if annotation.bbox and len(annotation.bbox) == 4:
        x, y, width, height = annotation.bbox
        corners = x, y, x + width, y + height
        attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
        degrees = float(attributes.get("rotation") or 0)
        if degrees and not (parts or mask):
            return box_turned_by(corners, degrees, **about)
        return Instance(*corners, parts=parts, mask=mask, **about)
    if parts and not annotation.bbox:
        return Instance.around(parts, **about)
    if mask and not annotation.bbox:
        return masked(mask, **about)
    raise Malformed(f"a bbox is {excerpt(str(annotation.bbox))}")


def _outline(segmentation: msgspec.Raw) -> tuple[list[list[float]], Mask | None]:
    """A polygon's parts, or a mask."""
    try:
        parts = _decode_polygons(segmentation) or []
    except msgspec.ValidationError:
        stated = msgspec.json.decode(segmentation) or []
        members = stated if isinstance(stated, list) else [stated]
        if members and isinstance(members[0], dict):
            masks = [_mask(each) for each in members if each.get("counts")]
            return [], Mask.union(masks) if masks else None
        is_one_flat_part = bool(members) and not isinstance(members[0], list)
        parts = [np.array(part, float).ravel().tolist() for part in ([members] if is_one_flat_part else members)]
    if parts and all(len(part) == 2 for part in parts):  # one part, as pairs
        parts = [[value for pair in parts for value in pair]]
    return list(filter(is_polygon, parts)), None


def _mask(runs: dict[str, Any]) -> Mask:
    height, width, counts = msgspec.convert([*runs["size"], runs["counts"]], tuple[int, int, str | list[int]])
    return Mask.checked(height, width, counts)


FORMAT = Format(
    "coco",
    "COCO JSON",
    (".json",),
    recognises,
    one_by_one(read_coco),
    expects="COCO has the lists images, annotations and categories, and an annotation's bbox is [x, y, width, height].",
    list_images=list_images,
    max_bytes=MAX_BYTES,
)
