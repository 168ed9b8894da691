import gc
import threading

import pytest

import yoloprep
from tests.making import run_python, same_batches
from yoloprep import Augment, ShardDataset, create_dataloader


def loader_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("yoloprep-loader")}


def test_shuffled_batches_hold_each_of_the_datasets_samples_once(painted_cache):
    dataset = ShardDataset(painted_cache, augment=Augment())
    by_path = {sample.path: sample for sample in dataset}
    loader, seen = create_dataloader(painted_cache, batch_size=8, augment=Augment()), []
    for batch in loader:
        for index, path in enumerate(batch.paths):
            assert batch.images[index].equal(by_path[path].image)
            assert batch.targets[batch.targets[:, 0] == index, 1:].equal(by_path[path].targets[:, 1:])
        seen += batch.paths
    assert len(loader) == 5 and seen != list(by_path) and sorted(seen) == list(by_path)


def test_the_worker_count_changes_nothing_and_epochs_advance(painted_cache):
    loaders = [create_dataloader(painted_cache, batch_size=3, augment=Augment(), workers=n) for n in (0, 1, 5)]
    first = list(loaders[0])
    assert same_batches(first, loaders[1]) and same_batches(first, loaders[2])
    assert not same_batches(first, loaders[1])
    loaders[1].set_epoch(0)
    assert same_batches(first, loaders[1])


def test_a_view_of_a_batch_is_never_overwritten(painted_cache):
    loader = create_dataloader(painted_cache, batch_size=2, augment=Augment())
    view = next(iter(loader)).images[1, :, 10:].numpy()
    copy = view.copy()
    for _ in range(3):
        for _ in loader:
            pass
    assert (view == copy).all()


def test_threads_outlive_a_break_and_end_with_the_loader(painted_cache):
    others = loader_threads()
    loader = create_dataloader(painted_cache, batch_size=2, workers=2)
    for _ in loader:
        break
    assert len(list(loader)) == 19
    threads = loader_threads() - others
    assert len(list(loader)) == 19 and loader_threads() - others == threads and len(threads) == 2
    del loader
    gc.collect()
    for thread in threads:
        thread.join(10)
    assert not loader_threads() - others


def test_a_workers_error_reaches_the_caller(painted_cache, monkeypatch):
    loader = create_dataloader(painted_cache, batch_size=2)
    with monkeypatch.context() as patch:
        patch.setattr("yoloprep.augment.execute.with_boxes", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            list(loader)
    assert len(list(loader)) == 19


def test_ctrl_c_ends_the_process(painted_cache):
    script = (
        "import signal, sys, threading, yoloprep\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "loader = yoloprep.create_dataloader(sys.argv[1], augment=yoloprep.Augment())\n"
        "next(iter(loader))\n"
        "threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()\n"
        "while True: list(loader)\n"
    )
    assert run_python("-c", script, painted_cache).stderr.strip().endswith("KeyboardInterrupt")


@pytest.mark.parametrize(
    "options", [{"batch_size": 0}, {"workers": -1}, {"augment": True}, {"rank": 2, "world_size": 2}]
)
def test_wrong_arguments_are_named(painted_cache, options):
    with pytest.raises(yoloprep.YoloprepError, match=next(iter(options))):
        create_dataloader(painted_cache, **options)
