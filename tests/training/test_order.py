import json
import os
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloprep
from tests.conftest import ROOT
from tests.making import ROW, free_port, plain_files, same_batches, write
from tests.systems import LOOPBACK, needs_gloo
from yoloprep import Augment, YoloprepError, create_dataloader
from yoloprep.training.order.batching import EpochSegment, Framing, arrange, cut, remaining_pieces

RECIPES = [
    {"augment": Augment(mixup=0.3)},
    {"augment": Augment(multi_scale=0.5), "rect": True},
    {"augment": Augment(), "image_weights": True},
    {"augment": Augment(), "repeat_threshold": 1.0, "rect": True},
]


def samples(batches):
    return Counter(
        (path, batch.images[at].numpy().tobytes(), batch.targets[batch.targets[:, 0] == at, 1:].numpy().tobytes())
        for batch in batches
        for at, path in enumerate(batch.paths)
    )


def ranks(cache, world_size, batch_size=4, **options):
    return [
        create_dataloader(cache, batch_size=batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


@given(st.integers(0, 50), st.integers(1, 200), st.integers(1, 17), st.integers(1, 9))
def test_pieces_cover_each_position_once_within_its_batch(start, count, batch_size, world_size):
    pieces = cut(start, start + count, batch_size, world_size, equal_steps=False)
    assert [at for first, end in pieces for at in range(first, end)] == list(range(start, start + count))
    assert (pieces[:, 0] // batch_size == (pieces[:, 1] - 1) // batch_size).all()
    equal = cut(start, start + count, batch_size, world_size, equal_steps=True)
    assert len(equal) % world_size == 0 and (len(equal) == len(pieces) or batch_size == 1 or count < 2 * world_size)


@given(
    st.integers(1, 200),
    st.lists(st.builds(EpochSegment, st.integers(1, 5), st.integers(1, 9), st.integers(0, 6)), max_size=4),
)
def test_any_segments_together_make_one_epoch(count, segments):
    segments, seen = [*segments, EpochSegment(1, 7, 999)], []
    for done, segment in enumerate(segments, 1):
        seen += [
            at
            for first, end in remaining_pieces(count, segments[:done], False)[: segment.steps * segment.world_size]
            for at in range(first, end)
        ]
    assert seen == list(range(count))


@pytest.mark.parametrize(("batch_size", "stride"), [(16, 32), (5, 1), (64, 64)])
def test_shuffled_rect_batches_change_every_epoch_and_pad_little_more_than_sorted_ones(batch_size, stride):
    aspects, framing = (
        np.sort(np.random.default_rng(0).lognormal(-0.2, 0.3, 5000)),
        Framing(batch_size, 640, stride, 0, True),
    )
    ordered, first, second = (
        arrange(np.arange(5000), aspects, framing, rng) for rng in (None, *np.random.default_rng(0).spawn(2))
    )
    members = [
        {frozenset(each.positions[at : at + batch_size]) for at in range(0, 5000, batch_size)}
        for each in (first, second)
    ]
    assert sorted(first.positions) == list(range(5000)) and len(members[0] & members[1]) < 0.2 * len(members[0])
    assert first.shapes_hw.prod(1).sum() < 1.02 * ordered.shapes_hw.prod(1).sum()
    assert abs(np.corrcoef(np.arange(5000), first.positions)[0, 1]) < 0.3


def test_the_padding_is_reported(tmp_path):
    yoloprep.build(write(tmp_path / "data", plain_files(4)), tmp_path / "cache", img_size=128)  # all 4:3
    assert create_dataloader(tmp_path / "cache").padding() == {"padding": 0.25, "saved": 0}
    assert create_dataloader(tmp_path / "cache", rect=True, augment=Augment()).padding() == {
        "padding": 0,
        "saved": 0.25,
    }


@pytest.mark.parametrize("options", RECIPES)
def test_an_epoch_has_the_same_samples_for_any_number_of_ranks(painted_cache, options):
    alone = samples(ranks(painted_cache, 1, **options)[0])
    for world_size in (2, 3, 8):
        loaders = ranks(painted_cache, world_size, **options)
        batches = list(map(list, loaders))
        assert len({*map(len, batches), *map(len, loaders)}) == 1 and sum(map(samples, batches), Counter()) == alone


@pytest.mark.parametrize(("world_size", "batch_size"), [(3, 4), (5, 1), (40, 2)])
def test_validation_has_each_image_once(painted_cache, world_size, batch_size):
    alone = samples(ranks(painted_cache, 1, batch_size, rect=True)[0])
    assert (
        sum(map(samples, ranks(painted_cache, world_size, batch_size, rect=True)), Counter()) == alone
        and len(alone) == 37
    )


@pytest.mark.parametrize("options", RECIPES)
@pytest.mark.parametrize("taken", [0, 2, 4])
def test_resuming_goes_on_byte_for_byte(painted_cache, options, taken):
    first = ranks(painted_cache, 3, workers=3, **options)
    if options.get("image_weights"):
        for loader in first:
            loader.update_image_weights([0.1, 0.9, 0.5])
    runs = [(loader.set_epoch(5), iter(loader))[1] for loader in first]
    for _ in range(taken):
        for run in runs:
            next(run)
    state = json.loads(json.dumps(first[0].state_dict()))
    assert state == first[1].state_dict()
    rest = list(map(list, runs))

    same, other = ranks(painted_cache, 3, workers=1, **options), ranks(painted_cache, 2, **options)
    for loader in same + other:
        loader.load_state_dict(state)
        loader.set_epoch(5)
    assert all(same_batches(loader, expected) or not expected for loader, expected in zip(same, rest, strict=True))
    assert sum(map(samples, other), Counter()) == sum(map(samples, rest), Counter())
    assert same_batches(same[1], first[1])  # the next epoch


def test_a_state_from_the_end_of_an_epoch_starts_the_next(painted_cache):
    first, second = (create_dataloader(painted_cache, augment=Augment()) for _ in range(2))
    list(first)
    first.close_mosaic()
    second.load_state_dict(first.state_dict())
    assert second.epoch == 1 and same_batches(first, second)


def test_a_state_from_other_data_or_settings_is_refused(tmp_path):
    data, cache = write(tmp_path / "data", plain_files(4)), tmp_path / "cache"
    yoloprep.build(data, cache, img_size=32)
    state = create_dataloader(cache).state_dict()
    yoloprep.build(data, cache, img_size=32, force=True, workers=3)
    create_dataloader(cache, batch_size=3).load_state_dict(state)
    with pytest.raises(YoloprepError, match="saved with seed=0, and this loader has 1"):
        create_dataloader(cache, seed=1).load_state_dict(state)
    for change in ({"labels/0.txt": ROW.replace("25", "26")}, {"labels/0.txt": ROW, "images/0.jpg": 99}):
        yoloprep.build(write(data, change), cache, img_size=32)
        with pytest.raises(YoloprepError, match="different data"):
            create_dataloader(cache).load_state_dict(state)


@needs_gloo
def test_a_killed_torchrun_job_resumes_with_the_samples_of_an_unbroken_one(painted_cache, tmp_path):
    def start(name, *options):
        port = free_port()
        command = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        arguments = [ROOT / "examples/resume_ddp.py", painted_cache, tmp_path / name, *options]
        return subprocess.Popen([sys.executable, *command, *arguments], env=os.environ | LOOPBACK)

    def logs(name):
        return [(tmp_path / name / f"rank{rank}.log").read_text().splitlines() for rank in range(2)]

    assert start("unbroken").wait(200) == 0
    job = start("broken", "--pause", "0.2")
    while len(list(tmp_path.glob("broken/*.log"))) < 2 or len(logs("broken")[1]) < 13:
        assert job.poll() is None
        time.sleep(0.02)
    for process in [*psutil.Process(job.pid).children(recursive=True), job]:
        process.kill()
    job.wait()
    assert len(logs("broken")[0]) < 20 and start("broken").wait(200) == 0
    for broken, unbroken in zip(logs("broken"), logs("unbroken"), strict=True):
        assert (
            list(dict.fromkeys(broken)) == unbroken and len(unbroken) == 30 and len(broken) <= 31
        )  # a step may repeat
