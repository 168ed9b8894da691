"""Marks for the tests that need what only some systems have, each with the reason."""

import sys
import tempfile
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"
ONLY_ON_WINDOWS = "only on Windows"
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def _can_make_links():
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to("nowhere")
        except OSError:
            return False
        return Path(folder, "link").is_symlink()


def _is_case_blind():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").touch()
        return Path(folder, "A").exists()


def _is_wine():
    import ctypes

    return IS_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")


IS_CASE_BLIND = _is_case_blind()
CAN_MAKE_LINKS = _can_make_links()
IS_WINE = _is_wine()
needs_links = pytest.mark.skipif(not CAN_MAKE_LINKS, reason="symbolic links cannot be made here")
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can fork safely")
needs_linux_limits = pytest.mark.skipif(sys.platform != "linux", reason="it limits or reads memory as Linux does")
needs_any_file_name = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file names of any bytes")
windows_only = pytest.mark.skipif(not IS_WINDOWS, reason=ONLY_ON_WINDOWS)


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


needs_gloo = not_on_windows("Gloo is kept on loopback by the name of its interface, which Windows lacks")


def not_under_wine(reason):
    return pytest.mark.skipif(IS_WINE, reason=reason)
