"""This process's place in a distributed job."""

import os

import torch.distributed

from yoloprep.errors import UsageError, require_whole
from yoloprep.training.order.batching import Rank


def in_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def check_rank(number: int | None, world_size: int | None) -> None:
    """What can be checked before the process group exists."""
    if world_size is not None:
        require_whole("world_size", world_size, 1)
    if number is not None:
        require_whole("rank", number, 0, (world_size or 2**63) - 1)


def find_rank(number: int | None = None, world_size: int | None = None) -> Rank:
    """As given, else from torch.distributed as it is now. A world of one needs no rank."""
    if world_size is None:
        world_size = torch.distributed.get_world_size() if in_process_group() else 1
    if number is None and world_size > 1 and not in_process_group():
        raise UsageError(f"world_size={world_size} needs a rank, or torch.distributed to be initialised.")
    if number is None:
        number = torch.distributed.get_rank() if world_size > 1 else 0
    check_rank(number, world_size)
    return Rank(number, world_size)


def ranks_on_this_machine(world_size: int) -> int:
    """torchrun says. Failing that, there is at most one to a GPU."""
    if stated := os.environ.get("LOCAL_WORLD_SIZE"):
        return int(stated)
    return min(world_size, torch.cuda.device_count() or world_size) if world_size > 1 else 1


def others_agree(topic: str, value: str) -> bool:
    """Whether the first rank to speak on this topic said the same. It waits for nobody, so one rank may ask alone."""
    if not in_process_group():
        return True
    store = torch.distributed.distributed_c10d._get_default_store()
    return bool(store.compare_set(f"yoloprep/{topic}", "", value) == value.encode())
