"""Videos in which a white square's place tells the frame's number."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

HEIGHT, WIDTH = 80, 112
SIDE = 12


def corner_of(frame):
    row, column = divmod(frame % 300, 20)
    return 6 + 4 * column, 4 + 4 * row


def write_clip(path, count, codec="libx264", options=None, times=None, degrees=0, container_options=None):
    """`times` are in 25ths of a second. With `degrees`, a tag says to turn it that far to the left."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, 25, {"g": "30"} | (options or {}))
        codec_context = stream.codec_context
        codec_context.height, codec_context.width = (WIDTH, HEIGHT) if degrees % 180 else (HEIGHT, WIDTH)
        codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        codec_context.bit_rate = 1_000_000
        if degrees:
            stream.set_display_rotation(degrees)
        for number in range(count):
            x, y = corner_of(number)
            pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
            pixels[y : y + SIDE, x : x + SIDE] = 255
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(pixels, -degrees // 90)), "rgb24")
            frame.pts = number if times is None else int(times[number])
            frame.time_base = Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def mot_text(frames, first=1):
    return "".join("{},7,{},{},{side},{side},1,1,1\n".format(n + first, *corner_of(n), side=SIDE) for n in frames)


def yolo_text(frame):
    x, y = corner_of(frame)
    return f"0 {(x + SIDE / 2) / WIDTH} {(y + SIDE / 2) / HEIGHT} {SIDE / WIDTH} {SIDE / HEIGHT}\n"


def cvat_text(frames, meta=""):
    boxes = "".join(
        f'<box frame="{n}" keyframe="0" outside="0" xtl="{x}" ytl="{y}" xbr="{x + SIDE}" ybr="{y + SIDE}"/>'
        for n in frames
        for x, y in [corner_of(n)]
    )
    ending = f'<box frame="{frames[-1] + 1}" outside="1" xtl="0" ytl="0" xbr="9" ybr="9"/>'
    task = f"<task>{meta}<labels><label><name>square</name></label></labels></task>"
    size = f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size>"
    track = f'<track id="7" label="square">{boxes}{ending}</track>'
    return f"<annotations><version>1.1</version><meta>{task}{size}</meta>{track}</annotations>"
