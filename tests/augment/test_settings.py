import cv2
import numpy as np
import pytest

import yoloprep
from tests.augment.test_targets import pixel_boxes
from tests.making import write
from yoloprep import Augment, ShardDataset
from yoloprep.augment.presets import NO_GEOMETRY_OR_COLOUR as STILL


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mosaic": 1.5}, "mosaic must be a number from 0 to 1"),
        ({"degrees": float("nan")}, "degrees must be"),
        ({"hsv_h": "0.1"}, "hsv_h must be"),
        ({"fill": 0.5}, "fill must be a whole number"),
        ({"copy_paste_mode": "mirror"}, "must be flip or mixup"),
        ({"scale": (2, 0.5)}, "least zoom and the greatest"),
        ({"scale": (0, 1)}, "least zoom and the greatest"),
        ({"scale": [0.5]}, "least zoom and the greatest"),
        ({"flip_lr": 0.5}, "Did you mean fliplr"),
        ({"jitter": 0.2}, "Lower mosaic"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, message):
    with pytest.raises(yoloprep.YoloprepError, match=message):
        Augment(**settings)


def test_a_hyp_yaml(tmp_path):
    text = "lr0: 0.01  # rate\r\nanchors: 3\r\nscale: 0,9\r\nperspective: 1e-4\r\nmixup: 0.1\r\ncopy_paste: 0.0\r\n"
    path = write(tmp_path, {"hyp.yaml": text.encode("utf-8-sig")}) / "hyp.yaml"
    assert Augment.from_yaml(path, fliplr=0) == Augment(scale=0.9, perspective=0.0001, mixup=0.1, fliplr=0)
    for line, message in (("copy_paste: 2", "from 0 to 1"), ("paste_in: 0.15", "has no option paste_in")):
        with pytest.raises(yoloprep.YoloprepError, match=f"hyp.yaml: .*{message}"):
            Augment.from_yaml(write(tmp_path, {"hyp.yaml": line}) / "hyp.yaml")


def test_ultralytics_own_settings_files(peer, tmp_path):
    from ultralytics.cfg import get_cfg
    from ultralytics.utils import DEFAULT_CFG_PATH, YAML

    assert Augment.from_yaml(DEFAULT_CFG_PATH) == Augment(close_mosaic=10)
    changes = {"scale": (0.4, 1.8), "cutmix": 0.2, "copy_paste": 0.3, "copy_paste_mode": "mixup", "close_mosaic": 0}
    YAML.save(tmp_path / "args.yaml", vars(get_cfg(overrides=changes)))
    assert Augment.from_yaml(tmp_path / "args.yaml") == Augment(**changes)


def test_the_defaults_are_ultralytics(peer):
    from ultralytics.cfg import get_cfg

    shared = {
        name: value for name, value in vars(get_cfg()).items() if hasattr(Augment, name) and name != "close_mosaic"
    }
    assert len(shared) >= 12 and Augment(**shared) == Augment() == Augment.preset("ultralytics")


def test_v3_pads_with_black_and_changes_size_every_10_batches(painted_cache):
    loader = yoloprep.create_dataloader(painted_cache, batch_size=1, augment=Augment.preset("v3"))
    batches = [batch for _ in range(12) for batch in list(loader)[:30]]
    sizes = np.array([batch.images.shape[2:] for batch in batches]).reshape(-1, 20)
    assert (sizes == sizes[:, :1]).all() and set(sizes[:, 0]) == set(range(64, 257, 32))
    assert all((batch.images[0, :, 0, 0] == 0).all() for batch in batches)
    with pytest.raises(yoloprep.YoloprepError, match="create_dataloader"):
        loader.dataset[0]


def test_v4_extends_an_image_with_its_mean_colour(painted_cache):
    plain = ShardDataset(painted_cache)[2].image.float().mean((1, 2))  # a square image
    dataset, corners = ShardDataset(painted_cache, augment=Augment(**STILL, jitter=0.3, stretch=True)), []
    for epoch in range(20):
        dataset.set_epoch(epoch)
        corners.append(dataset[2].image[:, 0, 0].float())
    assert any((corner - plain).abs().max() < 3 for corner in corners) and not any(
        (corner == 114).any() for corner in corners
    )


def test_blur_is_opencvs_and_can_spare_the_boxes(painted_cache):
    sharp, targets, _, _ = ShardDataset(painted_cache)[0]
    expected = cv2.GaussianBlur(sharp.permute(1, 2, 0).numpy(), (17, 17), 0).transpose(2, 0, 1)
    assert np.array_equal(ShardDataset(painted_cache, augment=Augment(**STILL, blur=1))[0].image, expected)
    for x1, y1, x2, y2 in np.rint(pixel_boxes(targets, 160, 160)).astype(int):
        expected[:, y1:y2, x1:x2] = sharp[:, y1:y2, x1:x2]
    assert np.array_equal(
        ShardDataset(painted_cache, augment=Augment(**STILL, blur=1, blur_spares_boxes=True))[0].image, expected
    )


def test_noise_is_gaussian_and_new_for_each_sample(painted_cache):
    dataset = ShardDataset(painted_cache, augment=Augment(**STILL, noise=1, noise_sigma=12))
    first, second = (dataset[index].image[:, :20].numpy().ravel() - 114.0 for index in (0, 6))  # in the padding
    assert (
        abs(first.mean()) < 0.5
        and first.std() == pytest.approx(12, abs=0.4)
        and abs(np.corrcoef(first, second)[0, 1]) < 0.05
    )
