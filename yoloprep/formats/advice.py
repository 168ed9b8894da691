"""What to do about a finding, in the terms of the format and the files that were read."""

from yoloprep.findings import CAUSES, Finding
from yoloprep.formats import format_named
from yoloprep.model.facts import Origin


def advice_for(finding: Finding, origin: Origin) -> str:
    read = [format_named(name) for name in origin.formats]
    fitting = [each for each in read if str(finding.file).lower().endswith(each.suffixes)] or read
    is_yolo = any(each.name == "yolo" for each in fitting)
    match finding.code:
        case "label-malformed" if fitting:
            return " ".join(each.expects for each in fitting)
        case "label-not-in-pixels" if fitting and not is_yolo:
            return f"{fitting[0].title} is in pixels. Multiply the coordinates by the image's width and height."
        case "label-in-pixels" if not is_yolo:
            return "Export the labels again, with their images' sizes."
        case "class-unknown" if origin.names_from:
            return f"Add it to {origin.names_from}, or map it with --remap OLD=NEW or --remap OLD=drop."
    return CAUSES[finding.code].remedy
