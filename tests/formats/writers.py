"""One dataset in every format, as each one's own tool writes it.

A dataset is {image name: [Thing]}. Its images are all WIDTH x HEIGHT and lie in images/. A writer gives label files.
"""

import json
import math
from typing import NamedTuple

import cv2
import numpy as np

WIDTH, HEIGHT = 64, 48
NAMES = ["bolt", "nut", "washer"]


class Thing(NamedTuple):
    kind: int
    x: float  # of its centre
    y: float
    width: float
    height: float
    degrees: float = 0  # clockwise
    is_triangle: bool = False

    @property
    def name(self):
        return NAMES[self.kind]

    @property
    def unturned(self):
        return [self.x - self.width / 2, self.y - self.height / 2, self.x + self.width / 2, self.y + self.height / 2]

    @property
    def points(self):
        """By OpenCV, from the top left."""
        corners = cv2.boxPoints(((self.x, self.y), (self.width, self.height), self.degrees)).astype(float)
        return np.roll(corners, -1, axis=0)[: 3 if self.is_triangle else 4]

    @property
    def box(self):
        return [*self.points.min(axis=0).tolist(), *self.points.max(axis=0).tolist()]

    @property
    def is_plain(self):
        return not (self.degrees or self.is_triangle)


def joined(values, gap=" "):
    return gap.join(map(str, values))


def each_image(folder, suffix, text_of):
    return lambda dataset: {f"{folder}/{name[:-4]}{suffix}": text_of(things) for name, things in dataset.items()}


def rows(folder, row_of):
    return each_image(folder, ".txt", lambda things: "".join(f"{row_of(thing)}\n" for thing in things))


def yolo_row(thing):
    values = np.reshape(thing[1:5], (2, 2)) if thing.is_plain else thing.points
    return joined([thing.kind, *(values / [WIDTH, HEIGHT]).ravel()])


def voc_text(things):
    def tags(names, values):
        return "".join(f"<{name}>{value}</{name}>" for name, value in zip(names.split(), values, strict=True))

    def shape(thing):
        if thing.degrees:
            return tags("robndbox", [tags("cx cy w h angle", [*thing[1:5], math.radians(thing.degrees)])])
        return tags("bndbox", [tags("xmin ymin xmax ymax", thing.box)])

    objects = "".join(f"<object><name>{thing.name}</name>{shape(thing)}</object>\n" for thing in things)
    return f"<annotation><size>{tags('width height', [WIDTH, HEIGHT])}</size>\n{objects}</annotation>"


def labelme_text(things):
    def shape(thing):
        kind = "rectangle" if thing.is_plain else "polygon" if thing.is_triangle else "rotation"
        points = thing.points[::2] if thing.is_plain else thing.points
        return {"label": thing.name, "points": points.tolist(), "group_id": None, "shape_type": kind, "flags": {}}

    document = {"version": "5.4.1", "flags": {}, "shapes": list(map(shape, things)), "imageData": None}
    return json.dumps(document | {"imageHeight": HEIGHT, "imageWidth": WIDTH}, indent=2)


def coco(dataset):
    def annotation(thing):
        x1, y1, x2, y2 = thing.box if thing.is_triangle else thing.unturned
        outline = [thing.points.ravel().tolist()] if thing.is_triangle else []
        attributes = {"occluded": False, "rotation": thing.degrees}
        return {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": outline, "attributes": attributes, "iscrowd": 0}

    images = [{"id": at, "file_name": name, "width": WIDTH, "height": HEIGHT} for at, name in enumerate(dataset)]
    owned = [(at, thing) for at, things in enumerate(dataset.values()) for thing in things]
    annotations = [annotation(thing) | {"image_id": at, "category_id": thing.kind + 1} for at, thing in owned]
    categories = [{"id": kind + 1, "name": name} for kind, name in enumerate(NAMES)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return {"annotations/instances_default.json": json.dumps(document)}


def cvat(dataset):
    def shape(thing):
        if thing.is_triangle:
            points = joined([joined(point, ",") for point in thing.points], ";")
            return f'<polygon label="{thing.name}" occluded="0" points="{points}"/>'
        corners = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*thing.unturned)
        return f'<box label="{thing.name}" occluded="0" {corners} rotation="{thing.degrees}"/>'

    images = "".join(
        f'<image id="{at}" name="{name}" width="{WIDTH}" height="{HEIGHT}">{"".join(map(shape, things))}</image>\n'
        for at, (name, things) in enumerate(dataset.items())
    )
    labels = "".join(f"<label><name>{name}</name><type>any</type></label>" for name in NAMES)
    meta = f"<meta><task><labels>{labels}</labels></task></meta>"
    return {"annotations.xml": f"<annotations><version>1.1</version>{meta}\n{images}</annotations>"}


def via(dataset):
    def region(thing):
        xs, ys = thing.points.T.tolist()
        box = {"name": "rect", "x": xs[0], "y": ys[0], "width": thing.width, "height": thing.height}
        polygon = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
        return {"shape_attributes": box if thing.is_plain else polygon, "region_attributes": {"part": thing.name}}

    images = [{"filename": name, "size": 9, "regions": list(map(region, own))} for name, own in dataset.items()]
    return {"via_region_data.json": json.dumps({f"{each['filename']}9": each for each in images})}


def label_studio(dataset):
    def result(thing):
        points = (thing.points * 100 / [WIDTH, HEIGHT]).tolist()
        sizes = {"width": thing.width * 100 / WIDTH, "height": thing.height * 100 / HEIGHT}
        value = {"x": points[0][0], "y": points[0][1], **sizes, "rotation": thing.degrees}
        kind = "polygonlabels" if thing.is_triangle else "rectanglelabels"
        value = ({"points": points} if thing.is_triangle else value) | {kind: [thing.name]}
        return {"original_width": WIDTH, "original_height": HEIGHT, "type": kind, "value": value}

    tasks = [
        {"id": at, "annotations": [{"was_cancelled": False, "result": list(map(result, things))}], "data": data}
        for at, (name, things) in enumerate(dataset.items())
        for data in [{"image": f"/data/upload/3/0a1b2c3d-{name}"}]
    ]
    return {"project-3.json": json.dumps(tasks)}


def csv(dataset):
    lines = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
    for name, things in dataset.items():
        cells = [[thing.name, *thing.box] for thing in things] or [[""] * 5]
        lines += [joined([name, WIDTH, HEIGHT, *each], ",") for each in cells]
    return {"_annotations.csv": joined(lines, "\n")}


def box_list(dataset):
    lines = [
        [f"images/{name}", *(joined([*each.box, each.kind], ",") for each in own)] for name, own in dataset.items()
    ]
    return {"boxes.txt": joined(map(joined, lines), "\n")}


def visdrone_row(thing):
    return joined([*map(round, [*thing.box[:2], thing.width, thing.height]), 1, thing.kind + 1, 0, 0], ",")


class Writer(NamedTuple):
    write: object
    has_polygons: bool = False
    has_turned_boxes: bool = False


WRITERS = {
    "yolo": Writer(rows("labels", yolo_row), True, True),
    "voc": Writer(each_image("Annotations", ".xml", voc_text), False, True),
    "labelme": Writer(each_image("images", ".json", labelme_text), True, True),
    "dota": Writer(rows("labelTxt", lambda thing: joined([*thing.points.ravel(), thing.name, 0])), False, True),
    "kitti": Writer(rows("label_2", lambda thing: joined([thing.name, 0, 0, -1.2, *thing.box, *[1.5] * 7]))),
    "visdrone": Writer(rows("annotations", visdrone_row)),
    "coco": Writer(coco, True, True),
    "cvat": Writer(cvat, True, True),
    "via": Writer(via, True),
    "label-studio": Writer(label_studio, True, True),
    "csv": Writer(csv),
    "box-list": Writer(box_list),
}


def random_dataset(seed, images=4, polygons=False, turned_boxes=False, fewest=0):
    """No two things of an image have one centre, and all lie well inside it."""
    rng = np.random.default_rng(seed)
    dataset = {}
    for number in range(images):
        things = []
        for x in rng.permutation(np.arange(16, WIDTH - 16))[: rng.integers(max(fewest, number == 0), 4)].tolist():
            width, height = (2 * rng.integers(2, 10, 2)).tolist()
            thing = Thing(int(rng.integers(3)), x, int(rng.integers(16, HEIGHT - 16)), width, height)
            turned = thing._replace(degrees=int(rng.integers(1, 180)))
            choices = [thing, *[turned] * turned_boxes, *[thing._replace(is_triangle=True)] * polygons]
            things.append(choices[rng.integers(len(choices))])
        dataset[f"p{number}.jpg"] = things
    return dataset


def images_of(dataset, first_seed=0):
    return {f"images/{name}": seed for seed, name in enumerate(dataset, first_seed)}
