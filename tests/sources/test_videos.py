import shutil

import cv2
import numpy as np
import pytest

import yoloprep
from tests.making import manifest_of, pixels_of, plain_files, samples_of, snapshot, write
from tests.tools.clips import HEIGHT, SIDE, WIDTH, corner_of, cvat_text, mot_text, write_clip, yolo_text

B_FRAMES = {"bf": "3", "b_strategy": "0"}
OPEN_GROUPS = {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}
UNEVEN = np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 9], 300))


def build(tmp_path, source="data", **options):
    return yoloprep.build(source and tmp_path / source, tmp_path / "cache", img_size=WIDTH, **options)


def frames_in_place(tmp_path, split="train", are_labelled=True):
    """The frames' numbers, once each is seen to show its own square, in its own box."""
    samples = samples_of(tmp_path / "cache", split)
    for sample in samples:
        x, y = corner_of(sample["frame"])
        painted = cv2.boundingRect((pixels_of(sample)[..., 1] > 127).astype(np.uint8))
        assert painted == pytest.approx((x, y, SIDE, SIDE), abs=1), sample["frame"]
        if are_labelled:
            (box,) = np.multiply(sample["boxes_xyxy"], [WIDTH, HEIGHT] * 2)
            assert box == pytest.approx((x, y, x + SIDE, y + SIDE), abs=0.01)
    return [sample["frame"] for sample in samples]


@pytest.mark.parametrize(
    ("suffix", "clip", "shards"),
    [
        ("mp4", {"options": B_FRAMES}, 2),
        ("mp4", {"options": OPEN_GROUPS}, 2),
        ("mp4", {"options": B_FRAMES, "times": UNEVEN, "degrees": 90}, 2),
        ("mp4", {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=1"}}, 2),
        ("m4v", {"codec": "mpeg4", "options": {"bf": "2"}}, 2),
        ("mov", {"degrees": -90}, 2),
        ("mov", {"degrees": 180}, 2),
        ("mkv", {"options": OPEN_GROUPS, "times": UNEVEN}, 2),
        ("avi", {"codec": "mjpeg"}, 3),
        ("avi", {"codec": "mpeg4", "times": UNEVEN}, 2),
        ("avi", {"codec": "mpeg4", "options": {"bf": "2"}}, 1),
        ("avi", {"options": B_FRAMES}, 1),
        ("mpg", {"codec": "mpeg2video", "options": {"bf": "2"}}, 1),
        ("mpeg", {"codec": "mpeg1video"}, 1),
        ("wmv", {"codec": "wmv2"}, 2),
    ],
)
def test_each_frame_meets_its_own_label(tmp_path, suffix, clip, shards):
    write_clip(tmp_path / f"data/a.{suffix}", 300, **clip)
    write(tmp_path / "data", {"gt/gt.txt": mot_text(range(300))})
    assert build(tmp_path)["findings"].keys() <= {"label-on-turned-photo"}
    assert frames_in_place(tmp_path) == list(range(300))
    assert len(list(tmp_path.glob("cache/shards/*"))) >= shards


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_every_nth_frame_and_then_the_others(tmp_path, name):
    write_clip(tmp_path / "data" / name, 700, options=OPEN_GROUPS)
    write(tmp_path / "data", {"gt.txt": mot_text(range(700))})
    build(tmp_path, f"data/{name}", every=329)
    assert frames_in_place(tmp_path) == [0, 329, 658]
    changes = build(tmp_path, every=7)["changes"]
    assert (changes["reused"], changes["decoded"]) == (3, 97)
    assert frames_in_place(tmp_path) == list(range(0, 700, 7))


def test_frames_that_an_edit_trims_away_are_not_counted(tmp_path):
    path = write_clip(tmp_path / "data/a.mp4", 40, options=B_FRAMES, times=np.arange(40) - 5)
    write(tmp_path / "data", {"gt.txt": mot_text(range(5, 40), first=-4)})
    assert build(tmp_path)["findings"] == {}
    player = cv2.VideoCapture(str(path))
    for sample in samples_of(tmp_path / "cache"):
        assert np.abs(player.read()[1].astype(int) - pixels_of(sample)).max() < 9
    assert not player.read()[0]


LABELS = {
    "mot from 0": {"a.TXT": mot_text(range(12), first=0)},
    "mot with a heading": {"gt/gt.txt": "frame,id,x,y,w,h\r\n" + mot_text(range(12)).replace(",1,1,1", ",1,-1,-1,-1")},
    "cvat": {"annotations.xml": cvat_text(range(12))},
    "cvat's yolo": {f"obj_train_data/frame_{n:06}.txt": yolo_text(n) for n in range(12)},
    "ultralytics' yolo": {f"labels/a_{n + 1}.txt": yolo_text(n) for n in range(12)},
    "in its own folder": {f"labels/a/{n:04}.txt": yolo_text(n) for n in range(12)},
}


@pytest.mark.parametrize("kind", LABELS)
def test_each_kind_of_labels(tmp_path, kind):
    write_clip(tmp_path / "data/a.mp4", 12)
    write(tmp_path / "data", LABELS[kind])
    before = snapshot(tmp_path / "data")
    result = build(tmp_path)
    assert result["findings"] == {}
    assert frames_in_place(tmp_path) == list(range(12))
    assert samples_of(tmp_path / "cache")[0]["object_ids"] == [
        "7" if kind.startswith("mot") or kind == "cvat" else None
    ]
    assert snapshot(tmp_path / "data") == before


def test_cvat_frames_that_its_task_never_showed_are_no_samples(tmp_path):
    write_clip(tmp_path / "data/a.mp4", 30)
    meta = "<start_frame>4</start_frame><stop_frame>20</stop_frame><frame_filter>step=2</frame_filter>"
    write(tmp_path / "data", {"a.xml": cvat_text(range(4, 21, 2), meta)})
    assert build(tmp_path)["names"] == ["square"]
    assert frames_in_place(tmp_path) == list(range(4, 21, 2))


def test_numbered_files_that_could_count_from_0_or_1_are_a_question(tmp_path):
    write_clip(tmp_path / "data/a.mp4", 12)
    write(tmp_path / "data", {f"labels/a_{n + 1}.txt": yolo_text(n) for n in range(3, 8)})
    with pytest.raises(yoloprep.YoloprepError, match="--first-frame"):
        build(tmp_path)
    assert build(tmp_path, first_frame=1)["findings"] == {"label-missing": 7}
    assert [each["frame"] for each in samples_of(tmp_path / "cache") if each["classes"]] == [3, 4, 5, 6, 7]


def test_mot_flags_faults_and_frames_beyond_the_end(tmp_path):
    write_clip(tmp_path / "data/a.mp4", 12)
    rows = mot_text(range(14)) + "3,8,1,1,9,9,0,7,1\n4,9,1,1,,9,1,1,1\n"
    write(tmp_path / "data", {"gt/gt.txt": rows, "gt/labels.txt": "square"})
    result = build(tmp_path)
    assert result["findings"] == {"box-ignored": 1, "label-malformed": 1, "frames-missing": 1}
    assert (result["names"], result["examples"]["label-malformed"]["line"]) == (["square"], 16)
    write(tmp_path / "data", {"gt/gt.txt": rows + "x,1,1,1,9,9"})
    with pytest.raises(yoloprep.YoloprepError, match=r"gt.txt:17 .* frame's number"):
        build(tmp_path)


@pytest.mark.parametrize(
    ("name", "clip"),
    [
        ("a.mp4", {"options": B_FRAMES, "container_options": {"movflags": "faststart"}}),
        ("a.mkv", {"options": B_FRAMES}),
        ("a.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
    ],
)
@pytest.mark.parametrize("share", [0.55, 0.8])
def test_a_cut_off_file_keeps_the_frames_that_decode(tmp_path, name, clip, share):
    data = write_clip(tmp_path / "data" / name, 200, **clip).read_bytes()
    write(tmp_path / "data", {name: data[: int(share * len(data))], "gt.txt": mot_text(range(200))})
    assert build(tmp_path)["findings"] == {"video-cut-off": 1}
    frames = frames_in_place(tmp_path)
    assert frames == list(range(len(frames)))
    assert 200 * share - 70 < len(frames) < 200


@pytest.mark.parametrize(
    ("name", "clip", "labelled"),
    [
        ("a.mkv", {"options": B_FRAMES}, 150),
        ("a.avi", {"codec": "mjpeg"}, 150),
        ("a.avi", {"codec": "mpeg4", "options": {"bf": "2"}}, 150),
        ("a.mpg", {"codec": "mpeg2video", "options": {"bf": "2"}}, 300),
        ("a.wmv", {"codec": "wmv2"}, 300),
    ],
)
def test_damage_in_the_middle_shifts_no_frame(tmp_path, name, clip, labelled):
    data = bytearray(write_clip(tmp_path / "data" / name, 300, **clip).read_bytes())
    start = len(data) // 2
    data[start : start + 3000] = bytes(3000)
    write(tmp_path / "data", {name: bytes(data), "gt.txt": mot_text(range(labelled))})
    assert build(tmp_path, max_rejected="100%")["findings"].keys() & {"video-cut-off", "image-unreadable"}
    assert len(frames_in_place(tmp_path, are_labelled=False)) > 100


@pytest.mark.parametrize(("muxing", "share"), [({"live": "1"}, 0.35), ({}, 0.5)], ids=["a hole", "no end"])
def test_a_loss_is_reported_though_the_stream_states_no_duration(tmp_path, muxing, share):
    path = write_clip(tmp_path / "data/a.mkv", 300, options=B_FRAMES, container_options=muxing)
    data = path.read_bytes().replace(b"DURATION", b"WHATEVER")
    write(tmp_path / "data", {"a.mkv": data, "gt.txt": mot_text(range(9))})
    assert "video-cut-off" not in build(tmp_path)["findings"]
    start = int(share * len(data))
    write(tmp_path / "data", {"a.mkv": data[:start] + bytes(3000) + data[start + 3000 :], "gt.txt": mot_text(range(9))})
    assert build(tmp_path)["findings"]["video-cut-off"] == 1
    assert len(frames_in_place(tmp_path, are_labelled=False)) > 200 * share


@pytest.mark.parametrize("content", [b"", b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nb.mp4\n", bytes(range(256))])
def test_what_is_no_video_gets_a_message(tmp_path, content):
    write(tmp_path / "data", {"a.mp4": content, "gt.txt": mot_text(range(3))})
    with pytest.raises(yoloprep.YoloprepError, match=r"a.mp4 cannot be read.*Repair it"):
        build(tmp_path)


def test_an_unlabelled_clip_is_for_test(tmp_path):
    path = write_clip(tmp_path / "data/a.mp4", 12)
    with pytest.raises(yoloprep.YoloprepError, match="give it as --test"):
        build(tmp_path)
    for source in (path, path.parent):
        build(tmp_path, None, test=source)
        assert frames_in_place(tmp_path, "test", are_labelled=False) == list(range(12))
    assert next(iter(yoloprep.create_dataloader(tmp_path / "cache", "test"))).paths[3] == f"{path.as_posix()}/a_000003"


def test_a_video_that_lies_among_images_is_no_sample(tmp_path):
    write_clip(write(tmp_path / "data", plain_files(3)) / "images/demo.mp4", 5)
    result = build(tmp_path)
    assert (result["splits"]["train"]["images"], result["findings"]) == (3, {})


def four_clips(root):
    for number, folder in enumerate(["train", "train", "train", "val"]):
        write_clip(root / f"videos/{folder}/{number}.mp4", 10 + number)
        write(root, {f"labels/{folder}/{number}.txt": mot_text(range(10 + number))})


@pytest.mark.parametrize("data_yaml", [{}, {"data.yaml": "train: videos/train\nval: videos/val/3.mp4"}])
def test_splits_and_a_clip_with_no_labels(tmp_path, data_yaml):
    four_clips(write(tmp_path / "data", data_yaml))
    write_clip(tmp_path / "data/videos/train/raw.mp4", 9)
    result = build(tmp_path)
    assert [split["images"] for split in result["splits"].values()] == [33, 13]
    assert result["findings"]["video-unlabelled"] == 1
    assert "split-leak" in result["findings"]  # the clips begin alike


def test_a_rebuild_decodes_only_a_changed_video(tmp_path):
    four_clips(tmp_path / "data")
    build(tmp_path)
    shards = snapshot(tmp_path / "cache/shards")
    write(tmp_path / "data", {"labels/val/3.txt": mot_text(range(12))})
    for kind, suffix in (("videos", "mp4"), ("labels", "txt")):
        shutil.move(tmp_path / f"data/{kind}/train/0.{suffix}", tmp_path / f"data/{kind}/train/9.{suffix}")
    changes = build(tmp_path)["changes"]
    assert (changes["decoded"], changes["relabelled"], changes["moved"]) == (0, 1, 10)
    assert snapshot(tmp_path / "cache/shards") == shards
    write_clip(tmp_path / "data/videos/train/1.mp4", 11, codec="mpeg4")
    assert build(tmp_path)["changes"]["decoded"] == 11
    yoloprep.build(tmp_path / "data", tmp_path / "fresh", img_size=WIDTH)
    assert samples_of(tmp_path / "cache") == samples_of(tmp_path / "fresh")


def test_split_keeps_a_clip_together_and_writes_its_frames_at_their_size(tmp_path):
    for number in range(4):
        write_clip(tmp_path / f"data/{number}.mp4", 10 * number + 10)
        shown = f"<start_frame>{10 * number}</start_frame><stop_frame>{10 * number + 9}</stop_frame>"
        write(tmp_path / "data", {f"{number}.xml": cvat_text(range(10 * number, 10 * number + 10), shown)})
    result = yoloprep.split(tmp_path / "data", tmp_path / "out", val="25%")
    assert (result["splits"], result["from_cache"]) == ({"train": 30, "val": 10}, 0)
    frames = sorted(tmp_path.glob("out/images/val/*"))
    assert len({path.name[0] for path in frames}) == 1
    for path in frames:
        painted = cv2.boundingRect((cv2.imread(str(path))[..., 1] > 127).astype(np.uint8))
        assert painted == (*corner_of(int(path.stem[2:])), SIDE, SIDE)


def test_a_clip_in_a_bucket_with_tiles_in_grey(tmp_path, s3):
    write_clip(s3.bucket / "data/a.mp4", 160)
    write(s3.bucket / "data", {"gt/gt.txt": mot_text(range(160))})
    yoloprep.build("s3://bin/data", tmp_path / "cache", img_size=WIDTH)
    assert frames_in_place(tmp_path) == list(range(160))
    yoloprep.build("s3://bin/data", tmp_path / "cache", img_size=80, tile=80, channels=1, every=40)
    assert manifest_of(tmp_path / "cache")["splits"]["train"]["images"] == 4 * 2
