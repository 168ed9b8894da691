"""All that the loader does for boxes, it does for each task's shapes."""

import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import yoloprep
from tests.making import plain_files, same_batch, write
from yoloprep import Augment, ShardDataset, create_dataloader

FIELDS = {"segment": "masks", "pose": "keypoints", "obb": "rotated_boxes"}
BUSY = Augment(degrees=20, mixup=0.3, cutmix=0.5, copy_paste=0.5, bgr=0.3)
each_task = pytest.mark.parametrize("task", FIELDS)


def assert_same(task, first, second):
    first, second = list(first), list(second)
    assert len(first) == len(second) > 0
    for a, b in zip(first, second, strict=True):
        assert same_batch(a, b)
        assert getattr(a, FIELDS[task]).equal(getattr(b, FIELDS[task]))


@each_task
def test_only_the_targets_differ_from_detection(task_caches, task):
    options = {"batch_size": 4, "augment": BUSY, "rect": True}
    batches = list(create_dataloader(task_caches[task], task=task, overlap_mask=False, **options))
    for batch, boxes in zip(batches, create_dataloader(task_caches[task], **options), strict=True):
        images, targets, _paths, _shapes = pickle.loads(pickle.dumps(batch))
        assert same_batch(batch, boxes)
        tail = {"segment": tuple(side // 4 for side in images.shape[2:]), "pose": (3, 3), "obb": (5,)}[task]
        assert getattr(batch, FIELDS[task]).shape == (len(targets), *tail)


@each_task
def test_resuming_on_other_threads(task_caches, task):
    def loader(workers):
        return create_dataloader(task_caches[task], batch_size=2, task=task, augment=BUSY, workers=workers)

    stopped = loader(2)
    next(iter(stopped))
    resumed = loader(0)
    resumed.load_state_dict(stopped.state_dict())
    assert_same(task, resumed, list(loader(3))[1:])


@each_task
def test_ranks_and_a_stock_dataloader_give_the_same_samples(task_caches, task):
    options = {"task": task, "augment": BUSY}
    whole = list(create_dataloader(task_caches[task], batch_size=1, shuffle=False, **options))
    ranks = [
        create_dataloader(task_caches[task], batch_size=1, shuffle=False, rank=rank, world_size=2, **options)
        for rank in range(2)
    ]
    assert_same(task, [batch for step in zip(*ranks, strict=True) for batch in step], whole)

    dataset = ShardDataset(task_caches[task], **options)
    stock = DataLoader(dataset, 4, collate_fn=dataset.collate_fn, num_workers=1)
    assert_same(task, stock, create_dataloader(task_caches[task], batch_size=4, shuffle=False, **options))


@each_task
def test_streaming_from_a_bucket(task_caches, task, s3, tmp_path):
    source = task_caches[task].with_name(f"{task}-data")
    yoloprep.build(source, s3.bucket / "cache", img_size=64, pixels="jpeg")
    options = {"batch_size": 4, "task": task, "augment": BUSY, "order": "window"}
    streamed = create_dataloader("s3://bin/cache", download_dir=tmp_path / "downloads", **options)
    local = create_dataloader(s3.bucket / "cache", **options)
    assert_same(task, streamed, local)


@each_task
def test_classes_filters_the_shapes_with_the_rows(task_caches, task):
    kept = 0 if task == "pose" else 1
    whole = next(iter(create_dataloader(task_caches[task], task=task, overlap_mask=False)))
    part = next(iter(create_dataloader(task_caches[task], task=task, overlap_mask=False, classes=[kept])))
    assert getattr(part, FIELDS[task]).equal(getattr(whole, FIELDS[task])[whole.targets[:, 1] == kept])


@pytest.mark.parametrize("overlap_mask", [True, False])
def test_a_transform_may_change_the_masks(task_caches, overlap_mask):
    def mirror_and_drop_the_first(image, labels, rng, masks):
        labels[:, 1] = 1 - labels[:, 1]
        return image[:, ::-1], labels[1:], masks[1:, :, ::-1]

    options = {"task": "segment", "overlap_mask": overlap_mask}
    plain = ShardDataset(task_caches["segment"], **options)[0]
    changed = ShardDataset(task_caches["segment"], transform=mirror_and_drop_the_first, **options)[0]
    expected = (plain.masks - 1).clamp(min=0) if overlap_mask else plain.masks[1:]
    assert changed.masks.equal(expected.flip(2))
    assert changed.image.equal(plain.image.flip(2))


def test_a_transform_may_change_keypoints_and_oriented_boxes(task_caches):
    transforms = {
        "pose": lambda image, labels, rng, keypoints: (image, labels[:1], keypoints[:1] / 2),
        "obb": lambda image, labels, rng, rotated_boxes: (image, labels[:1], rotated_boxes[:1] / 2),
    }
    for task, transform in transforms.items():
        plain = next(iter(create_dataloader(task_caches[task], task=task)))
        changed = next(iter(create_dataloader(task_caches[task], task=task, transform=transform)))
        assert getattr(changed, FIELDS[task]).equal(getattr(plain, FIELDS[task])[::3] / 2)


@each_task
def test_a_transform_that_knows_only_boxes_may_not_move_them(task_caches, task):
    plain = ShardDataset(task_caches[task], task=task)[0]
    inverted = ShardDataset(task_caches[task], task=task, transform=lambda image, labels, rng: (255 - image, labels))[0]
    assert getattr(inverted, FIELDS[task]).equal(getattr(plain, FIELDS[task]))
    moving = ShardDataset(task_caches[task], task=task, transform=lambda image, labels, rng: (image, labels[1:]))
    with pytest.raises(yoloprep.YoloprepError, match=f"parameter called {FIELDS[task]}"):
        moving[0]


@each_task
def test_backgrounds_have_empty_shapes(task_caches, task):
    gone = Augment(min_box_side=8192)
    batch = next(iter(create_dataloader(task_caches[task], task=task, augment=gone, overlap_mask=False)))
    assert len(batch.targets) == len(getattr(batch, FIELDS[task])) == 0
    assert batch.to(torch.device("meta")).images.is_meta


@pytest.mark.parametrize(
    ("task", "labels", "message"),
    [
        ("segment", None, "111 of 111 objects have no outline"),
        ("obb", None, "have a plain box"),
        ("pose", None, "has no keypoints"),
        ("obb", "segment", "other than four corners"),
        ("classify", None, "task must be one of"),
    ],
)
def test_a_task_that_the_labels_cannot_serve(painted_cache, task_caches, task, labels, message):
    with pytest.raises(yoloprep.YoloprepError, match=message):
        create_dataloader(task_caches[labels] if labels else painted_cache, task=task)


@pytest.mark.parametrize("make", [create_dataloader, ShardDataset])
def test_without_flip_idx_nothing_is_mirrored(tmp_path, make):
    write(tmp_path / "data", plain_files(1) | {"labels/0.txt": "0 0.5 0.5 0.5 0.5 0.3 0.5 2 0.7 0.5 2"})
    yoloprep.build(tmp_path / "data", tmp_path / "cache", img_size=64, kpt_shape=(2, 3))
    with pytest.warns(UserWarning, match="Flips are off") as caught:
        made = make(tmp_path / "cache", task="pose", augment=Augment(mosaic=0, scale=0, fliplr=1))
    assert caught[0].filename == __file__
    left, right = next(iter(made)).keypoints[0, :, 0]
    assert np.isclose(right - left, 0.4)
