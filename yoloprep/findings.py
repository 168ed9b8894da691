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
    "image-unreadable": Cause("error", "empty, or not a readable image", "Copy the file again, or delete it."),
    "image-too-few-bands": Cause(
        "error", "the image has fewer bands than the dataset's channels", "Restore its bands, or lower --channels."
    ),
    "image-value-type": Cause(
        "error",
        "a sound image, but of complex or other unusual values",
        "Save its values as whole or floating-point numbers.",
    ),
    "image-too-small": Cause("error", "a side is under 10 px", "Use a larger copy, or leave the image out."),
    "image-too-large": Cause("error", "too many pixels", "Cut it into tiles, or raise --max-megapixels."),
    "image-needs-extra": Cause(
        "error", "HEIC or DNG", "Install yoloprep's [formats] extra, or run: pip install pillow-heif rawpy"
    ),
    "image-mostly-lost": Cause("error", "a JPEG that is cut off in its first half", "Copy the file again."),
    "image-truncated": Cause("warning", "a JPEG that is cut off; what remains was kept", "Copy the file again."),
    "image-damaged": Cause(
        "warning", "the decoder reported damage; the image was kept", "Look at it, and copy it again if it looks wrong."
    ),
    "image-bit-depth": Cause(
        "warning",
        "deep values did not fit the dataset's mapping to 8 bits",
        "Pass --value-range LOW,HIGH to scale all images alike.",
    ),
    "image-bands-dropped": Cause(
        "warning", "the image has bands that were left out", "To keep them, pass their count as --channels."
    ),
    "video-cut-off": Cause(
        "warning", "a video ends early; the frames that decode were kept", "Copy or download the video again."
    ),
    "video-unlabelled": Cause(
        "warning",
        "a video has no labels, and was left out",
        "Put its gt/gt.txt, CVAT XML or YOLO text beside it, or give it as --test.",
    ),
    "frames-missing": Cause(
        "warning", "labels name frames that their video does not have", "Check that they are this video's labels."
    ),
    "tiles-left-out": Cause(
        "note", "tiles with no object were left out by --empty-tiles", "To keep more, raise --empty-tiles."
    ),
    "boxes-too-small": Cause(
        "warning",
        "many boxes shrink below 3 px at this size, where a model cannot learn them",
        "Build with the option after the arrow.",
    ),
    "image-duplicate": Cause("warning", "listed twice; kept once", "Remove the repeat from the list."),
    "image-unfinished": Cause(
        "warning", "a task with no finished annotation was left out", "Submit the task, even if it shows no object."
    ),
    # Labels
    "label-unreadable": Cause("error", "the label file cannot be read", "Repair the file, or its permissions."),
    "label-too-large": Cause("error", "the label file is over 64 MiB", "Check that it labels just this one image."),
    "label-malformed": Cause("error", "a label is not as its format says", "Correct it, or export the labels again."),
    "label-unread": Cause(
        "error",
        "the image has no label that was read, but a file that may label it",
        "Move that file to the other labels, or choose it with --labels or --label-format. If yoloprep does not read "
        "its format, export it as another. If the image shows no object, give it an empty label file.",
    ),
    "label-in-pixels": Cause(
        "error", "coordinates are far beyond 0..1", "If the labels are in pixels, pass --label-units pixels."
    ),
    "label-not-in-pixels": Cause("error", "coordinates are all within 0..1", "Leave out --label-units pixels."),
    "label-needs-kpt-shape": Cause(
        "error",
        "a row holds keypoints that kpt_shape does not describe",
        "Pass the shape after the arrow as --kpt-shape, or put it in data.yaml as kpt_shape.",
    ),
    "label-needs-outlines": Cause(
        "error", "an object has only a box, and the task is segment", "Draw its outline, or leave out --task."
    ),
    "label-size-mismatch": Cause(
        "error", "the label states an image of another shape", "Correct the stated size, or restore the image."
    ),
    "label-rescaled": Cause(
        "warning", "the image was resized after labelling; boxes were scaled with it", "Correct the stated size."
    ),
    "label-rotated": Cause("note", "boxes were turned upright with their image", "Their stated size showed how."),
    "label-on-turned-photo": Cause(
        "note",
        "EXIF turns the photo, and its labels were taken to be drawn on it upright",
        "If yoloprep preview shows them misplaced, pass --labels-drawn-on stored. Old labelImg and Darknet need that.",
    ),
    "label-confidence": Cause(
        "warning", "a confidence column was ignored", "Check that these are labels, not raw predictions."
    ),
    "label-track-id": Cause("note", "the last column is a track's id", "The cache has them as object_ids."),
    "label-shared": Cause("warning", "two images share one label file", "Rename or delete one of the images."),
    "label-orphan": Cause("warning", "a label has no image", "Restore the image, or delete the label."),
    "label-alternative": Cause(
        "warning",
        "an image has other labels beside those that were read",
        "Choose with --label-format or --labels, or delete the ones that are out of date.",
    ),
    "label-missing": Cause("note", "no label file; kept as background", "If the image shows an object, label it."),
    "label-empty": Cause("note", "no object in the label; kept as background", "If it shows an object, label it."),
    # Classes
    "class-invalid": Cause("error", "a class is negative or fractional", "Number the classes 0, 1, 2 and so on."),
    "class-unknown": Cause(
        "error",
        "a class is not among the names",
        "List all the classes with --names, or map it with --remap OLD=NEW or --remap OLD=drop.",
    ),
    "class-merged": Cause(
        "warning", "two categories have one name, and became one class", "If they differ, rename one of them."
    ),
    "class-lookalike": Cause(
        "note",
        "two classes differ only in letter case, spaces or a full stop",
        "If they are one, pass --remap OLD=NEW.",
    ),
    "class-emptied": Cause(
        "warning",
        "the labels have objects of a class, and none of them was kept",
        "The other findings say why. If the class is not wanted, pass --remap NAME=drop.",
    ),
    "names-encoding": Cause(
        "warning", "class names are in a file that is not Unicode", "If they look wrong, save the file as UTF-8."
    ),
    # Objects
    "shape-unreadable": Cause(
        "warning", "an object's mask or polygon is damaged; its box was kept", "Export the labels again."
    ),
    "shape-left-out": Cause(
        "warning",
        "a shape that is no object was left out",
        "Draw it as a box or a polygon, or put a point into its object's group.",
    ),
    "outline-missing": Cause(
        "warning",
        "an object has only a box, where most have outlines",
        "Draw its outline. To train masks without its image, pass --task segment. For boxes alone, pass --task detect.",
    ),
    "polygon-flat": Cause(
        "warning", "a polygon's points lie on one line, so it has no area", "Draw it again, or delete it."
    ),
    "polygon-crossing": Cause(
        "note",
        "a polygon crosses itself",
        "What it encloses twice is left out of its mask. If that matters, draw it again.",
    ),
    "keypoint-far": Cause(
        "warning", "a visible keypoint lies far outside its object's box", "Move it, or give it the visibility 0."
    ),
    "flip-idx-invalid": Cause(
        "warning",
        "flip_idx does not have each keypoint once, so poses are not mirrored",
        "List each number from 0 once.",
    ),
    "box-clipped": Cause(
        "warning",
        "a box reached outside the image and was clipped",
        "Correct it, unless the object really reaches past the edge.",
    ),
    "box-outside": Cause("warning", "a box lay wholly outside the image and was dropped", "Correct or delete it."),
    "box-empty": Cause("warning", "a box had no area and was dropped", "Correct or delete it."),
    "box-duplicate": Cause("warning", "a repeated box was dropped", "Delete the repeat."),
    "box-near-repeat": Cause(
        "warning", "two boxes of one class are nearly the same; both were kept", "If they show one object, delete one."
    ),
    "box-two-classes": Cause(
        "warning", "one box has two classes; both were kept", "If only one of the classes is right, delete the other."
    ),
    "box-whole-image": Cause(
        "note",
        "a box covers its whole image, unlike the others of its class",
        "Unless the object really fills the image, correct or delete it.",
    ),
    "box-polygon-mismatch": Cause(
        "warning",
        "a box does not fit its own polygon; both were kept",
        "A COCO bbox is x, y, width, height. Correct it, or delete it, and the polygon will give it.",
    ),
    "box-crowd": Cause("note", "a COCO crowd is left out of training", "To train on it, set its iscrowd to 0."),
    "crowd-is-object": Cause(
        "note", "a mask marked as a crowd was taken for one object", "CVAT marks all of its masks as crowds."
    ),
    "box-difficult": Cause("note", "a VOC difficult object was left out", "To train on it, set its <difficult> to 0."),
    "box-ignored": Cause(
        "note", "a region that its format says to ignore was left out", "If it shows an object, give it a class."
    ),
    "box-remapped-away": Cause("note", "a box was dropped by --remap", "To keep it, change --remap."),
    # The dataset
    "labels-unread": Cause(
        "warning",
        "a file that looks like labels was not read",
        "To use it, give it or its folder as the source, or with --train, --val or --test. If yoloprep does not read "
        "its format, export it as another. To leave it out, move it away or give a data.yaml as the source.",
    ),
    "labels-passed-over": Cause(
        "note", "--label-format or --labels left these labels out", "To read them, change that option."
    ),
    "description-stale": Cause(
        "warning",
        "a dataset's YAML or .data file was passed over, since its train was not found",
        "If it is the one that you mean, mount its drive or correct its paths. Otherwise give the dataset's folder.",
    ),
    "folder-unlabelled": Cause(
        "warning",
        "no image in a folder has a label",
        "If they show no object, give one of them an empty label file, or call the folder backgrounds. "
        "Otherwise label them, or move the folder away.",
    ),
    "split-leak": Cause(
        "warning",
        "a val or test image has a twin in train, or an augmented copy",
        "Scores will be too high. yoloprep split keeps them together.",
    ),
    "duplicate-exact": Cause(
        "warning",
        "the same file is in the split under another name",
        "yoloprep export --drop-duplicates leaves it out.",
    ),
    "duplicate-near": Cause(
        "note", "the same picture is in the split in another file", "yoloprep export --drop-duplicates leaves it out."
    ),
    "twins-disagree": Cause(
        "warning",
        "two copies of one picture have different objects in their labels",
        "Correct the labels that are wrong. yoloprep audit draws them side by side.",
    ),
    "split-missing": Cause("warning", "a split was not found, or has no images", "Correct its path, or remove it."),
    "path-missing": Cause(
        "warning",
        "the YAML's path was not found, so its own folder was used",
        "If the data lies on a drive, mount it. Otherwise correct or delete the path line.",
    ),
    "paths-reanchored": Cause("note", "paths from another machine were found here", "Check that the example is right."),
    "images-unlisted": Cause(
        "note", "images in the folder belong to no split", "If they should be used, add them to a split."
    ),
}


TWIN_CODES = ("split-leak", "duplicate-exact", "duplicate-near", "twins-disagree")  # their `before` is the twin's path


def rejects(code: str) -> bool:
    return CAUSES[code].severity == "error"


def describe(finding: Finding) -> str:
    place = f"{finding.file}:{finding.line}" if finding.line else str(finding.file)
    if finding.code in TWIN_CODES:
        return f"{place}, as {finding.before}" + (f": {finding.after}" if finding.after else "")
    change = " -> ".join(value for value in (finding.before, finding.after) if value)
    return f"{place}: {change}" if change else place
