"""The commands that work on a cache."""

import argparse
import json
from typing import Any

import yoloprep
from yoloprep.cli.options import add_cache_command, add_command, add_output_options
from yoloprep.cli.summary import print_summary
from yoloprep.errors import CacheError, UsageError
from yoloprep.support.text import byte_size, counted, printable

KEEP_DAYS = 7


def add_commands(commands: Any) -> None:
    add_output_options(add_cache_command(commands, "info", _info, "show what a cache holds"))
    add_cache_command(commands, "verify", _verify, "check every file of a cache against its checksum")
    clean = add_cache_command(commands, "clean", _clean, "reclaim the space that a cache no longer needs")
    clean.add_argument(
        "--keep-days",
        type=float,
        default=7,
        metavar="N",
        help="in a bucket, keep versions replaced this recently (default: 7)",
    )
    caches = add_command(commands, "caches", _caches, "list or prune the caches that trainers' adapters have built")
    caches.add_argument("--prune", action="store_true", help="delete those that were not used lately")
    caches.add_argument(
        "--keep-days",
        type=float,
        metavar="N",
        help=f"with --prune, keep those used within this many days (default: {KEEP_DAYS})",
    )


def _caches(arguments: argparse.Namespace) -> None:
    from yoloprep.building.upkeep import home

    if arguments.keep_days is not None and not (arguments.prune and arguments.keep_days >= 0):
        raise UsageError("--keep-days goes with --prune, and must be 0 or more.")
    keep_days = KEEP_DAYS if arguments.keep_days is None else arguments.keep_days
    kept = []
    for cache in home.home_caches():
        state = f"used {counted(int(cache.unused_days), 'day')} ago"
        if arguments.prune and cache.unused_days >= keep_days:
            state = "deleted" if home.try_delete(cache.folder) else "in use now"
        if state != "deleted":
            kept.append(cache.size_bytes)
        print(printable(f"{byte_size(cache.size_bytes):>9}  {cache.img_size:>4} px  {state:<18}  {cache.origin}"))
    print(printable(f"{counted(len(kept), 'cache')} of {byte_size(sum(kept))} in {home.home_folder()}"))


def _info(arguments: argparse.Namespace) -> None:
    result = yoloprep.info(arguments.cache, details=arguments.all)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    print_summary(result, arguments.all)
    settings = ", ".join(f"{name} {value}" for name, value in result["settings"].items() if value is not None)
    print(f"{byte_size(result['bytes'])}; task {result['task'] or 'detect'}, {settings}.")
    if result["recipe"] and result["recipe"]["sources"]:
        print(printable(f"Built from {', '.join(result['recipe']['sources'])}"))


def _verify(arguments: argparse.Namespace) -> None:
    result = yoloprep.verify_cache(arguments.cache)
    for name, fault in result["damaged"].items():
        print(printable(f"{name}: {fault}"))
    if result["damaged"]:
        raise CacheError(
            f"{counted(len(result['damaged']), 'damaged file')}. Run yoloprep build again to mend the cache."
        )
    print(f"All {counted(result['files'], 'file')} are whole: {byte_size(result['bytes'])}.")


def _clean(arguments: argparse.Namespace) -> None:
    result = yoloprep.clean(arguments.cache, arguments.keep_days)
    removed = counted(result["removed_files"], "file")
    compacted = counted(result["compacted_shards"], "shard")
    print(f"Freed {byte_size(max(result['freed_bytes'], 0))}: removed {removed}, and compacted {compacted}.")
    if result["held_bytes"]:
        print(
            f"Kept {byte_size(result['held_bytes'])} of older versions that loaders may still use. Clean again later."
        )
