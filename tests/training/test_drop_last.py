import pytest

import yoloprep
from tests.making import same_batches
from yoloprep import Augment, create_dataloader

each_order = pytest.mark.parametrize("order", ["global", "window"])


def paths_of(batches):
    return [path for batch in batches for path in batch.paths]


@each_order
@pytest.mark.parametrize("rect", [False, True])
@pytest.mark.parametrize("world_size", [1, 2])
def test_every_batch_is_full_and_every_image_gets_its_turn(painted_cache, order, rect, world_size):
    options = {"batch_size": 4, "img_size": 32, "stride": 4, "shuffle": True, "order": order, "rect": rect}
    ranks = [
        create_dataloader(painted_cache, drop_last=True, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    ever = set()
    for _ in range(5):
        epochs = [list(loader) for loader in ranks]
        assert {*map(len, epochs), *map(len, ranks)} == {37 // (4 * world_size)}
        assert {len(batch.images) for epoch in epochs for batch in epoch} == {4}
        paths = [path for epoch in epochs for path in paths_of(epoch)]
        assert len(set(paths)) == len(paths)
        ever.update(paths)
    assert len(ever) == 37


@each_order
def test_resuming_on_other_ranks(painted_cache, order):
    options = {"batch_size": 4, "augment": Augment(), "drop_last": True, "order": order}
    alone = create_dataloader(painted_cache, **options)
    batches = [batch for _, batch in zip(range(2), alone, strict=False)]
    for rank in range(2):
        resumed = create_dataloader(painted_cache, rank=rank, world_size=2, **options)
        resumed.load_state_dict(alone.state_dict())
        batches += resumed
    assert len(set(paths_of(batches))) == 4 * len(batches) == 4 * (2 + 2 * 3)
    with pytest.raises(yoloprep.YoloprepError, match="drop_last=True"):
        create_dataloader(painted_cache, **options | {"drop_last": False}).load_state_dict(alone.state_dict())


@each_order
def test_an_epoch_may_begin_at_a_step(painted_cache, order):
    loader = create_dataloader(painted_cache, batch_size=4, augment=Augment(), order=order)
    loader.set_epoch(3)
    whole = list(loader)
    loader.set_epoch(3, step=6)
    assert same_batches(loader, whole[6:])
    assert loader.epoch == 4


def test_no_batch_at_all_is_an_error(painted_cache):
    with pytest.raises(yoloprep.YoloprepError, match="leaves no batch"):
        create_dataloader(painted_cache, batch_size=64, drop_last=True)
