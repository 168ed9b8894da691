"""What a cache holds, in plain values."""

import os
from typing import Any

import msgspec

from yoloprep.cache.manifest import read_manifest
from yoloprep.errors import explained
from yoloprep.storage import pathnames
from yoloprep.support.keywords import public

COUNTS = ("images", "boxes", "backgrounds", "rejected")


@public()
def info(cache: str | os.PathLike[str], details: bool = False) -> dict[str, Any]:
    """Say what a cache holds.

    Args:
        cache: A folder, or a gs:// or s3:// URL.
        details: Also list every finding.

    Returns:
        `names`; `task`; `splits`, each with its counts of `images`, `boxes`, `backgrounds` and `rejected`; `findings`,
        counts by code; `examples`, the first finding of each code; `advice`, what to do about each; `origin`, what
        was read; `settings`; `pixel_format`, with the `channels` and the `value_range` of deep images;
        `recipe`, the sources and the options that it was built with; and `bytes`. With `details`, also `details`.

    Example:
        >>> yoloprep.info("cache")["splits"]["train"]["images"]
    """
    folder = pathnames.absolute(cache)
    with explained():
        manifest = read_manifest(folder)
    summary = {
        "names": manifest.names,
        "task": manifest.task,
        "splits": {name: {key: getattr(split, key) for key in COUNTS} for name, split in manifest.splits.items()},
        "findings": manifest.findings,
        "examples": manifest.examples,
        "advice": {code: manifest.remedy(code) for code in manifest.findings},
        "origin": msgspec.to_builtins(manifest.origin),
        "settings": msgspec.json.decode(msgspec.json.encode(manifest.settings)),
        "pixel_format": msgspec.json.decode(msgspec.json.encode(manifest.pixel_format)),
        "recipe": msgspec.to_builtins(manifest.recipe),
        "bytes": manifest.total_bytes,
    }
    if details:
        from yoloprep.cache.reading import read_findings  # pyarrow takes longer to import than all the rest

        summary["details"] = read_findings(folder, manifest).to_pylist()
    return summary
