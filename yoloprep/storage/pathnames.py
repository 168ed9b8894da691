"""Paths as text, the same on every system.

Ours are absolute, with / between their parts and none at the end: /data/a, C:/data/a, //server/share/a, gs://bucket/a.
So the top folder of a drive is C:. `absolute` makes one from what a user gives.
"""

import os
import posixpath
import re
from collections.abc import Iterable
from posixpath import basename, join, split, splitext
from typing import AnyStr

from yoloprep.errors import UsageError
from yoloprep.storage.system import system

__all__ = ["basename", "join", "split", "splitext"]

SCHEMES = ("gs://", "s3://")


def is_remote(path: str) -> bool:
    return path.startswith(SCHEMES)


def absolute(path: str | os.PathLike[str]) -> str:
    """pathlib turns gs://a into gs:/a, which is taken for the URL that it was."""
    text = os.fspath(path)
    if re.match(r"(gs|s3):\\", text):  # and on Windows into gs:\a
        text = text.replace("\\", "/")
    text = re.sub(r"^(gs|s3):/+", r"\1://", text)
    if re.match(r"\w\w+://([^/]*@|[^/]*:[^@]*@)", text):
        raise UsageError("A URL must not hold credentials. Put them in the standard environment variables.")
    if re.match(r"\w\w+://", text) and not is_remote(text):
        raise UsageError(f"{text.partition(':')[0]}:// is not supported. Give a local path, gs:// or s3://.")
    return resolve("", text) if is_remote(text) else system.absolute(text)


def resolve(base: str, path: str) -> str:
    """`path` as seen from the folder `base`, without dots."""
    joined = path if is_remote(path) or has_drive(path) else join(base, path)
    if not is_remote(joined):
        return system.resolve("" if is_remote(base) else base, path)
    scheme, _, rest = joined.partition("://")
    return f"{scheme}:/{posixpath.normpath('/' + rest.lstrip('/'))}"


def with_home_expanded(path: str) -> str:
    """Windows takes any ~name for a user, though it is more likely a file's name."""
    return system.absolute(path) if re.match(r"~(/|$)", path) else posixpath.expanduser(path)


def has_drive(path: str) -> bool:
    return bool(re.match(r"[A-Za-z]:(/|$)", path))


def is_of_another_system(path: str) -> bool:
    return has_drive(path) and not system.HAS_DRIVES


def real_path(path: str) -> str:
    """With no links in it."""
    return path if is_remote(path) else system.real_path(path)


def dirname[AnyStr: (bytes, str)](path: AnyStr) -> AnyStr:
    """A top folder, such as / or C:, is its own."""
    return posixpath.dirname(path) or path


def stem(path: str) -> str:
    return splitext(basename(path))[0]


def common_folder(paths: Iterable[str]) -> str:
    """Empty if they have none, as on two drives."""
    return "/".join(posixpath.commonprefix([path.split("/") for path in paths]))


def in_a_command(cache: str) -> str:
    """For a command that the user may paste into a shell. It is the word CACHE if no quotes would keep it text."""
    return system.quoted(cache) or "CACHE"
