import io
import random
import struct
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.making import encoded, noise
from yoloprep.findings import rejects
from yoloprep.settings import Settings
from yoloprep.verify.images import verify_image

PHOTO = Image.blend(
    noise(0, 160, 128), Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 160, 3), np.uint8)), 0.2
)
JPEG, PROGRESSIVE = encoded(PHOTO), encoded(PHOTO, progressive=True)
FORMATS = ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "MPO", "GIF", "AVIF", "JPEG2000"]


@pytest.fixture(autouse=True)
def as_the_command_line_sets_opencv():
    logging = getattr(cv2.utils, "logging", cv2)  # it moved in OpenCV 4.13
    level = logging.getLogLevel()
    logging.setLogLevel(0)
    yield
    logging.setLogLevel(level)


def verify(data, img_size=160, **options):
    (image,) = verify_image(data, Settings(img_size=img_size, **options))
    return image


def codes(image):
    return [finding.code for finding in image.findings]


def by_opencv(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@pytest.mark.parametrize(
    ("format", "mode"),
    [(format, "RGB") for format in FORMATS]
    + [("JPEG", "L"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "RGBA"), ("PNG", "LA"), ("PNG", "1"), ("TIFF", "CMYK")],
)
def test_pixels_equal_opencvs(format, mode):
    data = encoded(PHOTO.convert(mode), format)
    image = verify(data)
    # Some builds of OpenCV lack AVIF or GIF.
    is_known = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) is not None
    expected = by_opencv(data) if is_known else np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    assert np.array_equal(image.pixels, expected) and not image.findings


@pytest.mark.parametrize("format", ["GIF", "MPO", "TIFF", "WEBP", "PNG"])
def test_the_first_frame_is_read(format):
    frames = [Image.new("RGB", (160, 20), colour) for colour in ("red", "blue")]
    assert verify(encoded(frames[0], format, save_all=True, append_images=frames[1:])).pixels[0, 0].argmax() == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(9))
def test_images_are_turned_upright(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    reference = PHOTO.copy()
    reference.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(reference))
    image = verify(encoded(PHOTO, format, exif=exif))
    assert image.original_hw == upright.shape[:2] and np.abs(image.pixels.astype(int) - upright).mean() < 14


@pytest.mark.parametrize("extension", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_16_bit_data_is_scaled_from_the_depth_in_use(extension, bits):
    grey = np.asarray(PHOTO)[..., 0]
    data = cv2.imencode(extension, grey.astype(np.uint16) << (bits - 8))[1].tobytes()
    image = verify(data)
    assert np.array_equal(image.pixels[..., 1], grey) and codes(image) == ["image-bit-depth"]
    fixed = verify(data, bit_depth=14)
    assert np.array_equal(fixed.pixels[..., 1], grey >> (14 - bits)) and not fixed.findings


@pytest.mark.parametrize("clean", [JPEG, PROGRESSIVE])
def test_a_jpeg_with_extra_bytes_or_no_end_marker_is_healthy(clean):
    for data in (clean + b"trailer\xff\xd8", clean + bytes(999), clean[:-2], clean[:-1], clean[:-2] + bytes(999)):
        image = verify(data)
        assert np.array_equal(image.pixels, by_opencv(clean)) and not image.findings


@pytest.mark.parametrize("tail", [b"", b"\xff\xd9", bytes(5000)])
@pytest.mark.parametrize("share", [0.65, 0.8, 0.99])
@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"subsampling": 0}])
def test_a_truncated_jpeg_keeps_the_rows_that_decode(share, tail, options):
    clean = encoded(PHOTO, **options)
    image = verify(clean[: int(share * len(clean))] + tail)
    rows = round(image.real_share * 128)
    assert codes(image) == ["image-truncated"] and share - 0.2 < image.real_share < share + 0.02
    assert np.array_equal(image.pixels[: rows - 1], by_opencv(clean)[: rows - 1]) and (image.pixels[rows:] == 114).all()


def test_a_jpeg_that_lost_over_half_is_rejected():
    assert codes(verify(JPEG[: int(0.45 * len(JPEG))])) == ["image-mostly-lost"]
    assert codes(verify(PROGRESSIVE[: len(PROGRESSIVE) // 8])) == ["image-mostly-lost"]
    for share in np.linspace(0.6, 0.99, 40):
        image = verify(PROGRESSIVE[: int(share * len(PROGRESSIVE))])
        assert codes(image) == ["image-truncated"] and image.real_share == 1


def test_other_damage_is_a_finding():
    at = JPEG.index(b"\xff\xdb")
    image = verify(JPEG[:at] + b"stray" + JPEG[at:])
    assert codes(image) == ["image-damaged"] and np.array_equal(image.pixels, by_opencv(JPEG))


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "image-unreadable"),
        (b"<html>", "image-unreadable"),
        (JPEG[:200], "image-unreadable"),
        *(
            (encoded(PHOTO, format)[:3000], "image-unreadable")
            for format in ("PNG", "BMP", "TIFF", "WEBP", "GIF", "JPEG2000")
        ),
        (encoded(noise(0, 9, 500)), "image-too-small"),
        (JPEG.replace(struct.pack(">HH", 128, 160), struct.pack(">HH", 30000, 30000), 1), "image-too-large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rejections(data, code, capfd):
    image = verify(data)
    assert codes(image) == [code] and image.pixels is None and capfd.readouterr().err == ""


def test_what_other_libraries_do_to_pillow_changes_nothing(monkeypatch):
    cut_off = encoded(PHOTO, "PNG")[:9000]
    monkeypatch.setattr(Image, "open", None)
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    assert codes(verify(cut_off)) == ["image-unreadable"] and codes(verify(encoded(PHOTO, "PNG"))) == []


def test_the_pixel_limit_is_a_setting():
    assert codes(verify(JPEG, max_megapixels=0.02)) == ["image-too-large"]


DAMAGEABLE = [encoded(noise(), format) for format in FORMATS] + [
    encoded(noise(), "TIFF", compression="tiff_lzw"),
    encoded(noise(), "TIFF", compression="jpeg"),
    encoded(noise(), progressive=True),
    cv2.imencode(".png", np.asarray(noise()).astype(np.uint16) * 257)[1].tobytes(),
]


def test_damaged_files_give_pixels_or_a_finding_and_print_nothing(capfd):
    rng = random.Random(0)  # Hypothesis' examples change with the modules that happen to be loaded
    for _ in range(1500):
        clean = rng.choice(DAMAGEABLE)
        at = int(rng.random() ** 2 * len(clean))
        lost = rng.choice([*range(9), len(clean)])
        image = verify(clean[:at] + rng.randbytes(rng.randrange(9)) + clean[at + lost :], 32, max_megapixels=4)
        assert (image.pixels is None) == any(map(rejects, codes(image)))
        assert image.pixels is None or (image.pixels.dtype == np.uint8 and image.pixels.shape[2] == 3)
    said = capfd.readouterr().err
    if Image.__version__.startswith("12."):  # its AVIF decoder cannot be silenced
        said = "".join(line for line in said.splitlines() if "OBU" not in line)
    assert said == ""


def test_area_resizing_averages_where_linear_picks():
    stripes = Image.fromarray(np.tile(np.array([255, 0, 0, 255], np.uint8), (128, 40)))
    assert (verify(encoded(stripes, "PNG"), 40).pixels == 0).all()
    assert (verify(encoded(stripes, "PNG"), 40, resize="area").pixels == 128).all()


def test_real_files_of_every_format(real_data, capfd):
    compared = 0
    for path in sorted(path for path in (real_data / "formats").rglob("*.*")):
        image = verify(path.read_bytes(), 64)
        if image.pixels is None:
            assert codes(image) == ["image-too-small"] and min(Image.open(path).size) < 10, path
            continue
        assert set(codes(image)) <= {"image-bit-depth"} and capfd.readouterr().err == "", path
        # OpenCV ignores the orientation of these, and shifts the channels of AVIF with alpha.
        known = path.match("rot*.avif") or path.match("*orientation_*.webp") or path.name == "transparency.avif"
        if known or image.findings or path.suffix in (".heif", ".dng"):
            continue
        theirs = cv2.imread(str(path))  # older releases, and those for Windows, read fewer kinds
        capfd.readouterr()
        if theirs is not None:
            expected = cv2.resize(theirs[..., ::-1], image.pixels.shape[1::-1])
            is_rounded_otherwise = "16" in path.name and path.suffix.startswith(".tif")  # OpenCV divides those by 257
            assert np.abs(image.pixels.astype(int) - expected).max() <= 2 * is_rounded_otherwise, path
            compared += 1
    reads_every_kind = cv2.__version__ >= "5" and sys.platform == "linux"
    assert compared > (180 if reads_every_kind else 160)


@pytest.mark.parametrize(
    ("name", "module"), [("pillow/avif/hopper.heif", "pillow_heif"), ("dng/colorchart.dng", "rawpy")]
)
def test_heic_and_dng_need_the_extra(real_data, monkeypatch, name, module):
    data = (real_data / "formats" / name).read_bytes()
    assert verify(data).pixels.std() > 20
    monkeypatch.setitem(sys.modules, module, None)
    assert codes(verify(data)) == ["image-needs-extra"]


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"restart_marker_blocks": 2}])
def test_a_jpeg_may_be_cut_in_or_beside_a_marker(options):
    grain = np.random.default_rng(0).integers(0, 256, (160, 160, 3), np.uint8)
    data = encoded(Image.fromarray(grain), **options)
    whole, marks = verify(data).pixels, [at for at in range(len(data) * 2 // 3, len(data) - 99) if data[at] == 0xFF]
    assert marks
    for cut in (at + more for at in marks for more in range(3)):
        image = verify(data[:cut])
        rows = round(160 * image.real_share)
        assert codes(image) == ["image-truncated"] and np.array_equal(image.pixels[: rows - 1], whole[: rows - 1])
