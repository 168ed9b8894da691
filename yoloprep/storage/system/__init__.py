"""All that differs between operating systems. `posix` and `windows` have the same names, which `posix` explains."""

import sys

if sys.platform == "win32":
    from yoloprep.storage.system import windows as system
else:
    from yoloprep.storage.system import posix as system

__all__ = ["system"]
