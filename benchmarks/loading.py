"""Images per second, beside Ultralytics with its RAM cache and its best number of workers."""

import multiprocessing
from functools import partial

import psutil
from torch.utils.data import DataLoader

import yoloprep
from benchmarks.harness import ROUNDS, endless, heading, images_per_second, in_turns, report
from tests.tools import peer
from yoloprep.storage.machine import usable_cores

IMAGES = 1024


def rates_beside(ours, peer_dataset, batch_size=16, rounds=ROUNDS):
    """The peer's best rate, and that of each of our loaders."""
    loaders = [*(peer.loader(peer_dataset, batch_size, workers) for workers in (0, usable_cores())), *ours]
    timers = {at: partial(images_per_second, endless(loader)) for at, loader in enumerate(loaders)}
    rates = list(in_turns(timers, rounds).values())
    return max(rates[:2]), rates[2:]


def compare(ours, peer_dataset):
    """`ours` has loaders by title."""
    best, rates = rates_beside(ours.values(), peer_dataset)
    for title, rate in zip(ours, rates, strict=True):
        report(title, f"{rate:,.0f}", f"{best:,.0f}", f"{rate / best:.1f}x")


def stock_loader(cache, batch_size, augment):
    dataset = yoloprep.ShardDataset(cache, augment=augment)
    options = {"shuffle": True, "num_workers": 2, "collate_fn": dataset.collate_fn, "persistent_workers": True}
    return DataLoader(dataset, batch_size, **options)


def loader(workspace):
    images, cache = workspace.dataset("coco128", IMAGES) / "images", workspace.cache("coco128", IMAGES)
    heading("640 px, batch 16", "yoloprep, images/s", "Ultralytics", "ratio")
    ours = {
        "default augmentation": yoloprep.create_dataloader(cache, augment=yoloprep.Augment()),
        "the same, `ShardDataset` in a DataLoader with 2 workers": stock_loader(cache, 16, yoloprep.Augment()),
    }
    compare(ours, peer.dataset(images, cache="ram"))
    turned = {"degrees": 10.0, "shear": 2.0}
    ours = yoloprep.create_dataloader(cache, augment=yoloprep.Augment(**turned))
    compare({"with rotation and shear": ours}, peer.dataset(images, cache="ram", **turned))
    ours = yoloprep.create_dataloader(cache, rect=True, pad=0.5)
    compare({"validation, rect": ours}, peer.dataset(images, "val", cache="ram", rect=True))


def recipes(workspace):
    images, cache = workspace.dataset("coco128", IMAGES) / "images", workspace.cache("coco128", IMAGES)
    heading("640 px, batch 16", "yoloprep, images/s", "Ultralytics", "ratio")
    for title, settings in {"mixup 1.0": {"mixup": 1.0}, "no mosaic": {"mosaic": 0.0}}.items():
        ours = yoloprep.create_dataloader(cache, augment=yoloprep.Augment(**settings))
        compare({title: ours}, peer.dataset(images, cache="ram", **settings))

    default, v4 = yoloprep.Augment(), yoloprep.Augment.preset("v4")
    options = {
        "default": {"augment": default},
        "v3": {"augment": yoloprep.Augment.preset("v3")},
        "v4": {"augment": v4},
        "v4 with `DarknetCollate`": {"augment": v4, "collate": yoloprep.DarknetCollate()},
        "v4, blur and noise on half": {"augment": yoloprep.Augment.preset("v4", blur=0.5, noise=0.5)},
        "default with shuffled rect": {"augment": default, "rect": True},
    }
    loaders = {title: yoloprep.create_dataloader(cache, **each) for title, each in options.items()}
    rates = in_turns({title: partial(images_per_second, endless(each), 1.0) for title, each in loaders.items()})
    heading("recipe", "images/s", "of the default", "padding", "pixels saved")
    for title, rate in rates.items():
        report(
            title,
            f"{rate:,.0f}",
            f"{rate / rates['default']:.2f}",
            *(f"{share:.1%}" for share in loaders[title].padding().values()),
        )


def _run_rank(cache, rank, meeting):
    loader = yoloprep.create_dataloader(cache, augment=yoloprep.Augment(), rank=rank, world_size=4)
    for _ in loader:
        pass
    meeting.wait(), meeting.wait()


def ranks(workspace):
    cache, context = workspace.cache("coco128", 4608), multiprocessing.get_context("spawn")
    meeting = context.Barrier(5, timeout=300)
    processes = [context.Process(target=_run_rank, args=(cache, rank, meeting)) for rank in range(4)]
    for process in processes:
        process.start()
    meeting.wait()
    total = sum(psutil.Process(process.pid).memory_full_info().pss for process in processes)
    meeting.wait()
    size = yoloprep.info(cache)["bytes"]
    heading("cache", "PSS of 4 ranks after an epoch, torch included", "copies")
    report(f"{size / 1e9:.1f} GB", f"{total / 1e9:.1f} GB", f"{total / size:.2f}")
