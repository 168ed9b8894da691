"""A stock DataLoader's workers use their memory again, and must never draw over images that somebody still has."""

import os

import pytest
import torch
from torch.utils.data import DataLoader

import yoloprep
from tests.making import same_batches
from tests.systems import needs_fork
from yoloprep import Augment, ShardDataset

pytestmark = needs_fork


def stock_loader(dataset, collate=ShardDataset.collate_fn):
    return DataLoader(dataset, 2, collate_fn=collate, num_workers=1, multiprocessing_context="fork")


@pytest.fixture(scope="module")
def expected(painted_cache):
    return list(yoloprep.create_dataloader(painted_cache, batch_size=2, augment=Augment(), shuffle=False))


def test_a_kept_view_stays_as_it_was_while_the_other_batches_are_dropped(painted_cache, expected):
    kept = {}
    for step, batch in enumerate(stock_loader(ShardDataset(painted_cache, augment=Augment()))):
        assert type(batch) is type(expected[step]) and batch.images.equal(expected[step].images)
        if step % 5 == 0:
            kept[step] = batch.images[0, 1].numpy()
    assert all((view == expected[step].images[0, 1].numpy()).all() for step, view in kept.items())


def test_a_forked_child_that_drops_its_copy_frees_nothing(painted_cache, expected):
    batches = iter(stock_loader(ShardDataset(painted_cache, augment=Augment())))
    first = next(batches)
    if not (child := os.fork()):
        del first
        os._exit(0)
    os.waitpid(child, 0)
    assert sum(1 for _ in batches) == len(expected) - 1
    assert first.images.equal(expected[0].images)


def test_a_collate_of_ones_own_may_send_the_samples_as_they_are(painted_cache, expected):
    lists = list(stock_loader(ShardDataset(painted_cache, augment=Augment()), collate=list))
    assert same_batches(map(ShardDataset.collate_fn, lists), expected)


def test_memory_is_used_again(painted_cache):
    def address(samples):
        return ShardDataset.collate_fn(samples), samples[0].image.untyped_storage().data_ptr()

    assert len({where for _, where in stock_loader(ShardDataset(painted_cache), address)}) <= 6  # of 19 batches


def test_samples_in_another_order_are_stacked_in_that_order(painted_cache):
    dataset = ShardDataset(painted_cache)
    samples = dataset.__getitems__([0, 1, 2])[::-1]
    assert dataset.collate_fn(samples).images.equal(torch.stack([dataset[index].image for index in (2, 1, 0)]))


def test_a_subclass_still_makes_its_own_samples(painted_cache):
    class Inverted(ShardDataset):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            return sample._replace(image=255 - sample.image)

    images = next(iter(stock_loader(Inverted(painted_cache)))).images
    assert images[1].equal(255 - ShardDataset(painted_cache)[1].image)
