"""Channels, and deep values."""

import io

import cv2
import numpy as np
import pytest
import tifffile

import yoloprep
from tests.making import ROW, encoded, noise, plain_files, same_batches, samples_of, write
from yoloprep import Augment, ShardDataset, create_dataloader
from yoloprep.cli.main import main


def bands(count, seed=0):
    return np.dstack([np.asarray(noise(100 * seed + band)) for band in range(count)])[..., :count]


def tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **{"photometric": "minisblack"} | options)
    return buffer.getvalue()


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def build(tmp_path, images, cache="cache", **options):
    labels = {name.rpartition(".")[0] + ".txt": ROW for name in images}
    return yoloprep.build(write(tmp_path / "data", images | labels), tmp_path / cache, **{"img_size": 64} | options)


def stored(tmp_path):
    samples = samples_of(tmp_path / "cache")
    return [np.frombuffer(each["pixels"], np.uint8).reshape(each["height"], each["width"], -1) for each in samples]


LAYOUTS = {
    "samples": lambda pixels: tiff(pixels, planarconfig="contig", compression="lzw"),
    "planes": lambda pixels: tiff(pixels.transpose(2, 0, 1), planarconfig="separate", bigtiff=True),
    "pages": lambda pixels: cv2.imencodemulti(".tiff", cv2.split(pixels))[1].tobytes(),
    "turned": lambda pixels: tiff(np.rot90(pixels), planarconfig="contig", extratags=[(274, "H", 1, 6)]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_band_is_kept_or_named(tmp_path, layout):
    images = {"a.tif": LAYOUTS[layout](bands(5))}
    assert build(tmp_path, images, channels=5)["findings"] == {}
    assert np.array_equal(stored(tmp_path)[0], bands(5))
    for channels in (1, 3, 4):
        assert build(tmp_path, images, channels=channels)["findings"] == {"image-bands-dropped": 1}
        assert np.array_equal(stored(tmp_path)[0], bands(5)[..., :channels])
    with pytest.raises(yoloprep.YoloprepError, match=r"image-too-few-bands[\s\S]*5 of 6"):
        build(tmp_path, images, channels=6)


def test_a_band_that_is_tagged_as_alpha_is_data(real_data, tmp_path):
    yoloprep.build(real_data / "tiff4-urban-trees", tmp_path / "cache", img_size=256)
    for sample, pixels in zip(samples_of(tmp_path / "cache"), stored(tmp_path), strict=True):
        assert np.array_equal(pixels, tifffile.imread(sample["path"]))


def test_an_opaque_alpha_is_no_loss(tmp_path):
    pixels = np.dstack([bands(3), np.full((48, 64), 255, np.uint8)])
    assert build(tmp_path, {"a.tif": tiff(pixels, photometric="rgb")})["findings"] == {}
    build(tmp_path, {"a.tif": encoded(noise().convert("RGBA"), "PNG")}, channels=4)
    assert np.array_equal(stored(tmp_path)[0], pixels)


@pytest.mark.parametrize("pixels", ["npy", "jpeg"])
def test_one_channel_is_the_grey_of_three_in_a_third_of_the_bytes(tmp_path, pixels):
    images = {f"{n}.png": encoded(noise(n).convert("L"), "PNG") for n in range(4)}
    for channels in (1, 3):
        build(tmp_path, images, f"{channels}", channels=channels, pixels=pixels)
    sizes = [sum(path.stat().st_size - 128 for path in tmp_path.glob(f"{each}/shards/*")) for each in (1, 3)]
    assert pixels == "jpeg" or 3 * sizes[0] == sizes[1]
    for augment in (None, Augment(degrees=30, mixup=0.5, bgr=1), Augment(scale=0.9, blur=1)):
        grey, rgb = (next(iter(create_dataloader(tmp_path / each, augment=augment))) for each in "13")
        assert grey.images.shape == (4, 1, 64, 64)
        assert (grey.images.int() - rgb.images).abs().max() <= 1


@pytest.mark.parametrize("count", [2, 4, 9])
def test_each_band_is_drawn_as_its_own_grey_image_would_be(tmp_path, count):
    recipe = {"degrees": 20, "mixup": 0.5, "cutmix": 0.5, "mosaic": 0.5, "scale": 0.9}
    images = {f"{n}.tif": tiff(bands(count, n), planarconfig="contig") for n in range(6)}
    build(tmp_path, images, channels=count, img_size=48, resize="area")
    for settings in (recipe, {}):
        whole = next(
            iter(create_dataloader(tmp_path / "cache", augment=Augment(**settings), transform=lambda *a: a[:2]))
        )
        for band in (0, count - 1):
            build(
                tmp_path,
                {f"{n}.tif": tiff(bands(count, n)[..., band]) for n in range(6)},
                "one",
                channels=1,
                img_size=48,
                resize="area",
            )
            alone = next(iter(create_dataloader(tmp_path / "one", augment=Augment(**settings, hsv_v=0))))
            assert whole.images[:, band].equal(alone.images[:, 0])


@pytest.mark.parametrize("format", ["yolo", "coco"])
@pytest.mark.parametrize("channels", [1, 5])
def test_an_export_builds_back_with_its_bands_and_their_scale(tmp_path, channels, format):
    deep = bands(channels).astype(np.uint16) * 3 + 7000
    build(tmp_path, {"a.tif": tiff(deep.squeeze(), planarconfig="contig" if channels > 1 else None)}, channels=channels)
    yoloprep.export(tmp_path / "cache", tmp_path / "out", format=format)
    yoloprep.build(tmp_path / "out", tmp_path / "back", img_size=64)
    assert ShardDataset(tmp_path / "back")[0].image.equal(ShardDataset(tmp_path / "cache")[0].image)
    assert yoloprep.preview(tmp_path / "cache").mode == "RGB"


def test_what_channels_cannot_do(tmp_path):
    write(tmp_path / "data", plain_files(1) | {"data.yaml": "train: images\nchannels: 4"})
    with pytest.raises(yoloprep.YoloprepError, match="--pixels npy"):
        yoloprep.build(tmp_path / "data", tmp_path / "cache", pixels="jpeg")
    for channels in (1, 3):
        yoloprep.build(tmp_path / "data", tmp_path / f"{channels}", img_size=32, channels=channels)
    with pytest.raises(yoloprep.YoloprepError, match="differ in their channels"):
        create_dataloader([tmp_path / "1", tmp_path / "3"])


def thermal(seed, low=29_300, span=1800):
    return low + np.asarray(noise(seed).convert("L")) / 255 * span


@pytest.mark.parametrize(
    ("encode", "low", "span", "hot"),
    [
        (lambda values: png(values.astype(np.uint16)), 29_300, 1800, 65_000),
        (lambda values: png(values.astype(np.uint16)), 0, 4095, 16_000),
        (lambda values: tiff(values.astype(np.float32)), -12.5, 40, 3e38),
        (lambda values: tiff(values), 0.02, 0.1, np.nan),
        (lambda values: tiff(values.astype(np.int16)), -900, 2000, -32768),
    ],
)
def test_one_mapping_keeps_the_contrast_whatever_a_hot_pixel_does(tmp_path, encode, low, span, hot):
    frames = [thermal(seed, low, span) for seed in range(5)]
    spoilt = frames[0].copy()
    spoilt[20:22, 30] = hot
    dim = low + (frames[0] - low) / 2
    images = {f"{n}.tif": encode(each) for n, each in enumerate([*frames, spoilt, dim])}
    result = build(tmp_path, images, channels=1)
    assert not result["findings"].keys() - {"duplicate-near"}
    first, *_, with_hot_pixel, dimmed = pixels = stored(tmp_path)
    assert np.ptp(pixels[:5]) > 190
    assert np.count_nonzero(first != with_hot_pixel) == 2
    assert dimmed.mean() < 0.6 * first.mean()

    original = cv2.imdecode(np.frombuffer(images["0.tif"], np.uint8), cv2.IMREAD_UNCHANGED)
    at_inference, _ = yoloprep.letterbox(original, 64, value_range=result["pixel_format"]["value_range"])
    assert np.array_equal(at_inference, ShardDataset(tmp_path / "cache")[0].image[0])


def test_a_rebuild_equals_a_fresh_build_when_the_range_moves(tmp_path):
    images = {f"{n}.png": png(thermal(n).astype(np.uint16)) for n in range(3)}
    before = build(tmp_path, images)["pixel_format"]
    assert build(tmp_path, {})["changes"]["decoded"] == 0
    result = build(tmp_path, {"hot.png": png(thermal(9, 31_000).astype(np.uint16)), "plain.jpg": 1})
    assert result["pixel_format"] != before
    assert build(tmp_path, {}, "fresh")["pixel_format"] == result["pixel_format"]
    assert same_batches(create_dataloader(tmp_path / "cache"), create_dataloader(tmp_path / "fresh"))


def test_a_given_range_is_stated_and_clipping_is_a_warning(tmp_path, capsys):
    ramp = np.tile(np.arange(64, dtype=np.uint16) * 8 + 1000, (48, 1))
    data = write(tmp_path / "data", {"a.png": png(ramp), "a.txt": ROW})
    assert main(["build", str(data), "-o", str(tmp_path / "cache"), "--img-size=64", "--value-range=1000,1255"]) == 0
    assert stored(tmp_path)[0][0, :, 0].tolist() == [*range(0, 256, 8), *[255] * 32]
    printed = capsys.readouterr().out
    assert "--value-range=1000,1255" in printed
    assert "50% of its values are clipped" in printed
    for wrong in ("9,3", "1", "a,b", "0,inf"):
        with pytest.raises(yoloprep.YoloprepError, match="value_range must be"):
            yoloprep.check(data, value_range=wrong)
