from types import SimpleNamespace

import pytest

from yoloprep.support import pacing


@pytest.mark.parametrize(
    ("on_threads", "alone", "batches_on_threads"), [(0.0003, 0.0002, 3), (0.0002, 0.0003, 29), (0.02, 0.01, 32)]
)
def test_the_faster_way_gets_most_batches_and_slow_work_keeps_its_threads(
    monkeypatch, on_threads, alone, batches_on_threads
):
    clock = SimpleNamespace(now=0.0, batches=0)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def work(number):
        clock.now += alone
        return 2 * number

    def threads_map(_work, numbers):
        clock.now += on_threads * len(numbers)
        clock.batches += 1
        return [2 * number for number in numbers]

    paced = pacing.PacedThreads(SimpleNamespace(map=threads_map))
    assert [paced.map(work, [1, 2]) for _ in range(32)] == [[2, 4]] * 32
    assert clock.batches == batches_on_threads
