import gc
import pickle
import sys

import pytest
import torch
from torch.utils.data import DataLoader

import yoloprep
from tests.making import pixels_of, plain_files, same_batch, same_batches, samples_of, write
from tests.systems import needs_fork
from yoloprep import Augment, ShardDataset


def test_a_letterbox_is_the_stored_image_centred_on_grey(painted_cache):
    stored = samples_of(painted_cache)[5]  # 201 x 333, so 97 x 160: 63 columns to pad
    image, targets, path, shapes = ShardDataset(painted_cache)[5]
    assert image.dtype == torch.uint8 and image.shape == (3, 160, 160) and targets.dtype == torch.float32
    assert (image[:, :, 31:128].permute(1, 2, 0).numpy() == pixels_of(stored)).all()
    assert (image[:, :, :31] == 114).all() and (image[:, :, 128:] == 114).all()
    assert path == stored["path"] and shapes == ((333, 201), ((160 / 333, 97 / 201), (31, 0)))


def test_a_sample_depends_on_seed_epoch_and_index_alone(painted_cache):
    first, again, other = (ShardDataset(painted_cache, augment=Augment(), seed=seed) for seed in (1, 1, 2))
    again[9], again[3]
    assert same_batch(first[3], again[3]) and same_batch(first[-1], again[36]) and first[3].shapes is None
    assert not same_batch(first[3], other[3])
    again.set_epoch(1)
    assert not same_batch(first[3], again[3])
    assert same_batch(pickle.loads(pickle.dumps(again))[3], again[3])
    with pytest.raises(IndexError):
        first[37]


@pytest.mark.parametrize("start_method", [None, pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_stock_dataloader_gives_the_fast_loaders_bytes_epoch_after_epoch(painted_cache, start_method):
    augment = Augment(degrees=10, mosaic=0.7)
    dataset = ShardDataset(painted_cache, augment=augment, seed=3)
    workers = {"num_workers": 2, "multiprocessing_context": start_method, "persistent_workers": True}
    stock = DataLoader(dataset, 8, collate_fn=dataset.collate_fn, **(workers if start_method else {}))
    fast = yoloprep.create_dataloader(painted_cache, batch_size=8, augment=augment, seed=3, shuffle=False)
    for _ in range(2):
        assert same_batches(stock, fast)
    dataset.set_epoch(7), fast.set_epoch(7)
    assert same_batches(stock, fast)


def test_rect_batches_in_a_stock_dataloader(painted_cache):
    dataset = ShardDataset(painted_cache, rect=True, batch_size=5, pad=0.5)
    fast = yoloprep.create_dataloader(painted_cache, batch_size=5, rect=True, pad=0.5)
    assert same_batches(DataLoader(dataset, 5, collate_fn=dataset.collate_fn), fast)
    with pytest.raises(yoloprep.YoloprepError, match="differ in shape"):
        list(DataLoader(dataset, 16, collate_fn=dataset.collate_fn))


def test_there_is_no_python_object_per_image(tmp_path):
    yoloprep.build(write(tmp_path / "data", plain_files(1500)), tmp_path / "cache", img_size=16)
    next(iter(yoloprep.create_dataloader(tmp_path / "cache", workers=0)))
    gc.collect()
    before = sys.getallocatedblocks()
    dataset = ShardDataset(tmp_path / "cache", rect=True)
    gc.collect()
    assert sys.getallocatedblocks() - before < len(dataset) / 3


def test_a_wrong_split_or_folder_is_explained(painted_cache, tmp_path):
    with pytest.raises(yoloprep.YoloprepError, match=r"no split 'val'\. It has: train"):
        ShardDataset(painted_cache, "val")
    with pytest.raises(yoloprep.YoloprepError, match="is not a cache"):
        ShardDataset(tmp_path)
