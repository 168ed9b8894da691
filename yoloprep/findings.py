"""What a build can find, and what each code means. Codes are stable: programs may rely on them."""

from typing import Any, Literal, NamedTuple, Self

# An error rejects its image. A warning says that something was changed or is amiss. A note says that nothing is.
Severity = Literal["error", "warning", "note"]


class Cause(NamedTuple):
    severity: Severity
    meaning: str
    remedy: str


class Finding(NamedTuple):
    """`file` and `split` are left empty by code that only sees bytes, and filled in when the finding is stored."""

    code: str
    before: str | None = None
    after: str | None = None
    line: int | None = None
    file: str | None = None
    split: str | None = None

    @classmethod
    def of(cls, row: dict[str, Any]) -> Self:
        """From a row of the findings table."""
        return cls(*(row[name] for name in cls._fields))


CAUSES = {
    # Images
    "image-missing": Cause("error", "listed, but not found", "Restore the file, or remove it from the list."),
    "image-unreadable": Cause("error", "empty, or not a readable image", "Replace or delete the file."),
    "image-too-small": Cause("error", "a side is under 10 px", "Replace or delete the file."),
    "image-too-large": Cause("error", "too many pixels", "Tile the image, or raise --max-megapixels."),
    "image-needs-extra": Cause(
        "error", "HEIC or DNG", "Install yoloprep's [formats] extra, or run: pip install pillow-heif rawpy"
    ),
    "image-mostly-lost": Cause("error", "a JPEG that is cut off in its first half", "Copy the file again."),
    "image-truncated": Cause("warning", "a JPEG that is cut off; what remains was kept", "Copy the file again."),
    "image-damaged": Cause("warning", "the decoder reported damage; the image was kept", "Look at it."),
    "image-bit-depth": Cause(
        "warning", "16-bit data scaled from the depth in use", "Pass --bit-depth to scale all images alike."
    ),
    "image-duplicate": Cause("warning", "listed twice; kept once", "Remove the repeat from the list."),
    # Labels
    "label-unreadable": Cause("error", "the label file cannot be read", "Repair the file, or its permissions."),
    "label-too-large": Cause("error", "the label file is over 64 MB", "Check that it is a label file."),
    "label-malformed": Cause(
        "error", "a row is not a label", "Write it as: class x_centre y_centre width height, in numbers."
    ),
    "label-in-pixels": Cause(
        "error", "coordinates are far beyond 0..1", "If the labels are in pixels, pass --label-units pixels."
    ),
    "label-not-in-pixels": Cause("error", "coordinates are all within 0..1", "Leave out --label-units pixels."),
    "label-needs-kpt-shape": Cause(
        "error", "a row holds keypoints", "Pass --kpt-shape, such as 17,3, or put kpt_shape in data.yaml."
    ),
    "label-size-mismatch": Cause(
        "error", "the label states an image of another shape", "Correct the stated size, or restore the image."
    ),
    "class-invalid": Cause("error", "a class is negative or fractional", "Classes are whole numbers from 0."),
    "class-unknown": Cause(
        "error", "a class is not among the names", "Add it to the names (--names), or map it with --remap."
    ),
    "label-rescaled": Cause(
        "warning", "the image was resized after labelling; boxes were scaled with it", "Correct the stated size."
    ),
    "label-rotated": Cause("note", "boxes were turned upright with their image", "Nothing to do."),
    "label-confidence": Cause(
        "warning", "a confidence column was ignored", "Check that these are labels, not raw predictions."
    ),
    "label-shared": Cause("warning", "two images share one label file", "Rename or delete one of the images."),
    "label-orphan": Cause("warning", "a label file has no image", "Restore the image, or delete the label."),
    "label-missing": Cause("note", "no label file; kept as background", "If the image shows an object, label it."),
    "label-empty": Cause("note", "no object in the label; kept as background", "Nothing to do."),
    "names-encoding": Cause(
        "warning", "class names are in a file that is not Unicode", "If they look wrong, save the file as UTF-8."
    ),
    # Boxes
    "shape-unreadable": Cause(
        "warning", "an object's mask is damaged; its box was kept", "Export the labels again, if you need the masks."
    ),
    "box-clipped": Cause(
        "warning",
        "a box reached outside the image and was clipped",
        "Correct the row, unless the object really reaches past the edge.",
    ),
    "box-outside": Cause("warning", "a box lay wholly outside the image and was dropped", "Correct or delete the row."),
    "box-empty": Cause("warning", "a box had no area and was dropped", "Correct or delete the row."),
    "box-duplicate": Cause("warning", "a repeated box was dropped", "Delete the row."),
    "box-crowd": Cause("note", "a COCO crowd annotation was left out", "Nothing to do."),
    "box-difficult": Cause("note", "a VOC difficult object was left out", "Nothing to do."),
    "box-remapped-away": Cause("note", "a box was dropped by --remap", "Nothing to do."),
    # The dataset
    "split-leak": Cause(
        "warning",
        "a val or test image has a twin in train",
        "Scores will be too high. yoloprep split keeps twins together.",
    ),
    "duplicate-exact": Cause(
        "warning",
        "the same file is in the split under another name",
        "yoloprep export --drop-duplicates leaves it out.",
    ),
    "duplicate-near": Cause(
        "note", "the same picture is in the split in another file", "yoloprep export --drop-duplicates leaves it out."
    ),
    "split-missing": Cause("warning", "a split was not found, or has no images", "Correct its path, or remove it."),
    "path-missing": Cause(
        "warning",
        "the YAML's path was not found, so its own folder was used",
        "If the data lies on a drive, mount it. Otherwise correct or delete the path line.",
    ),
    "paths-reanchored": Cause("note", "paths from another machine were found here", "Nothing to do."),
    "images-unlisted": Cause(
        "note", "images in the folder belong to no split", "If they should be used, add them to a split."
    ),
}


TWIN_CODES = ("split-leak", "duplicate-exact", "duplicate-near")  # their `before` is the twin's path


def rejects(code: str) -> bool:
    return CAUSES[code].severity == "error"


def describe(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else str(finding.file)
    if finding.code in TWIN_CODES:
        return f"{place}, as {finding.before}"
    change = " -> ".join(value for value in (finding.before, finding.after) if value)
    return f"{place}: {change}" if change else place
