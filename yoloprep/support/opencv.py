"""Several packages supply cv2, and the last one installed wins. So pip cannot promise its version."""

from yoloprep.errors import YoloprepError

OLDEST = (4, 11)


def require_opencv() -> None:
    import cv2

    if tuple(map(int, cv2.__version__.split(".")[:2])) < OLDEST:
        oldest = "{}.{}".format(*OLDEST)
        raise YoloprepError(
            f"yoloprep needs OpenCV {oldest} or later, and cv2 is {cv2.__version__}. Another package, such as "
            f'opencv-python, has supplied it. Run: pip install --upgrade "opencv-python>={oldest}"'
        )
