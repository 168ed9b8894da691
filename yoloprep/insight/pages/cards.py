"""The pictures of an audit's suspects."""

from typing import Any

from yoloprep.insight.objects import Objects
from yoloprep.insight.pages.pictures import COLUMNS, Mark, Picture, Zoom, on_threads, picture_of
from yoloprep.insight.reading import OpenCache
from yoloprep.insight.suspects.kinds import Suspects

PICTURE_PX = 400
ZOOM = Zoom(factor=2.2, least_share=0.2)
STYLES = {"label": "doubted", "other_label": "other", "prediction": "predicted"}


def pictures_of(
    opened: OpenCache, objects: Objects, suspects: Suspects, records: list[dict[str, Any]]
) -> list[list[Picture]]:
    """For each suspect, its image, and its twin if it has one."""
    index = objects.index.select(COLUMNS)

    def picture(image: int, marks: list[Mark]) -> Picture:
        (row,) = index.slice(image, 1).to_pylist()
        return picture_of(opened, row, PICTURE_PX, marks, ZOOM)

    def own_pictures(at: int) -> list[Picture]:
        record = records[at]
        marks = [Mark(style, record[key]["box_xyxy"]) for key, style in STYLES.items() if record[key]]
        pictures = [picture(suspects.images[at], marks)]
        if record["twin"]:
            pictures.append(picture(suspects.twins[at], [marks[0]._replace(style="other")]))
        return pictures

    return on_threads(own_pictures, range(len(records)))
