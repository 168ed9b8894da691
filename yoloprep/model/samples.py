"""What tells one sample from another."""

import pyarrow as pa

HASH_BYTES = 32  # of a perceptual hash: the signs of the 256 lowest frequencies

# A sample's key is its file's path and these columns, since a file may yield many samples. Null means the whole file.
KEY_FIELDS = [
    pa.field("frame", pa.int32()),  # of a video, from 0
    # A tile's left and top in its upright file, and that file's width and height.
    pa.field("crop", pa.list_(pa.int32())),
    pa.field("group", pa.string()),  # samples of one group stay on one side of a split
]
