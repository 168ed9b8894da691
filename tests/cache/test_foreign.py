"""A cache may be someone else's. Whatever it holds, the result is samples or one of our errors."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

import yoloprep
from tests.making import ROW, manifest_of, plain_files, snapshot, write
from yoloprep import YoloprepError

INTEGERS = [-(2**63), -1, 0, 1, 2, 17, 999, 2**31 - 1, 2**63 - 1]
TEXTS = ["", "x", "../../x", "/tmp/x", "train", "val", "shards/../../x", "manifest.json", "0" * 32, "\0"]
FLOATS = [float("nan"), float("inf"), -1e38, -1.0, 0.0, 0.5, 2.0]


@pytest.fixture(scope="module")
def caches(tmp_path_factory):
    root = tmp_path_factory.mktemp("foreign")
    labels = {"labels/train/0.txt": ROW * 2 + "1 0.1 0.1 0.9 0.1 0.5 0.9", "labels/train/1.txt": "junk"}
    data = write(root / "data", plain_files(4, "train") | plain_files(2, "val", 3) | labels)
    for pixels in ("npy", "jpeg"):
        yoloprep.build(data, root / pixels, img_size=32, pixels=pixels)
    return root


def edit_table(cache, prefix, edit):
    """Replace the first table whose name starts so, and make the checksums match."""
    manifest = manifest_of(cache)
    name = next(name for name in manifest["files"] if name.startswith(prefix))
    sink = pa.BufferOutputStream()
    pq.write_table(edit(pq.read_table(cache / name)), sink)
    data = sink.getvalue().to_pybytes()
    checksum = xxhash.xxh3_128_hexdigest(data)
    old_checksum = manifest["files"][name]["checksum"]
    manifest["files"][name]["size"] = len(data)
    text = json.dumps(manifest).replace(old_checksum, checksum)
    write(cache, {name.replace(old_checksum, checksum): data, "manifest.json": text})


def with_first_row(table, **values):
    rows = table.to_pylist()
    return pa.Table.from_pylist([rows[0] | values, *rows[1:]], table.schema)


def every_use(cache, out):
    recipe = yoloprep.Augment(degrees=10)
    return [
        lambda: list(yoloprep.create_dataloader(cache, augment=recipe, image_weights=True, rect=True, workers=0)),
        lambda: yoloprep.info(cache, details=True),
        lambda: yoloprep.report(cache, out / "report.html"),
        lambda: yoloprep.export(cache, out / "export", shapes=True, drop_duplicates=True),
        lambda: yoloprep.export(cache, out / "crops", crops=True),
        lambda: yoloprep.split(cache, out / "split", val=1),
        lambda: yoloprep.anchors(cache, generations=1),
        lambda: yoloprep.verify_cache(cache),
        lambda: yoloprep.clean(cache),
    ]


@pytest.mark.parametrize(
    ("values", "use"),
    [
        ({"split": "../../x"}, 3),
        ({"offset": 2**63 - 1}, 0),
        ({"classes": [0] * 9}, 0),
        ({"classes": [999, 0]}, 2),
        ({"shard": "../../x"}, 2),
    ],
)
def test_an_impossible_index_is_refused(caches, tmp_path, values, use):
    cache = shutil.copytree(caches / "npy", tmp_path / "cache")
    edit_table(cache, "index/train", lambda table: with_first_row(table, **values))
    with pytest.raises(YoloprepError, match=r"index/train-.* is damaged"):
        every_use(cache, tmp_path / "a/b")[use]()
    assert not (tmp_path / "a").exists()


def test_verify_writes_nothing_outside_the_cache(caches, tmp_path):
    cache = shutil.copytree(caches / "npy", tmp_path / "cache")
    manifest = manifest_of(cache)
    manifest["files"]["shards/../../x"] = {"size": 1, "checksum": "0" * 32}
    write(cache, {"manifest.json": json.dumps(manifest)})
    with pytest.raises(YoloprepError, match="not the name of a cache's file"):
        yoloprep.verify_cache(cache)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def mutated(draw, value):
    """The value, with one thing somewhere in it changed."""
    choose = lambda options: draw(st.sampled_from(list(options)))  # noqa: E731
    if isinstance(value, dict | list) and value and choose(range(4)):
        value = value.copy()
        key = choose(value if isinstance(value, dict) else range(len(value)))
        value[key] = mutated(draw, value[key])
        return value
    if isinstance(value, dict) and value:
        key = choose(value)
        renamed = {choose(TEXTS) if each == key else each: item for each, item in value.items()}
        return choose([None, renamed, {each: item for each, item in value.items() if each != key}])
    if isinstance(value, list):
        return choose([None, [], value[1:], value * 2, value + value[:1]])
    alike = {int: INTEGERS, str: TEXTS, float: FLOATS, bytes: [b"", b"x" * 99]}.get(type(value), [])
    return choose([*alike, *alike, None, "x", 1])


def mutated_table(draw, table):
    name = draw(st.sampled_from(table.column_names))
    values = mutated(draw, table[name].to_pylist()) or [None] * len(table)
    for kind in (table[name].type, None):
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
            column = pa.array((values * len(table))[: len(table)], kind)
            edited = table.set_column(table.column_names.index(name), name, column)
            pq.write_table(edited, pa.BufferOutputStream())
            return edited
    return table.drop_columns(name)


@settings(max_examples=90)
@given(st.data())
def test_any_edit_gives_samples_or_our_error(caches, data):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        cache = shutil.copytree(caches / data.draw(st.sampled_from(["npy", "jpeg"])), root / "a/b/cache")
        target = data.draw(st.sampled_from(["manifest"] * 3 + ["index/train"] * 3 + ["index/findings", "memo/"]))
        if target == "manifest":
            write(cache, {"manifest.json": json.dumps(mutated(data.draw, manifest_of(cache)))})
        else:
            edit_table(cache, target, lambda table: mutated_table(data.draw, table))
        out = root / "a/b/out"
        for use in every_use(cache, out):
            with contextlib.suppress(YoloprepError):
                use()
        written = [path for path, content in snapshot(root).items() if content]
        assert all(path.is_relative_to(cache) or path.is_relative_to(out) for path in written)
