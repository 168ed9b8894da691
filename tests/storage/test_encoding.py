import pytest
from hypothesis import given
from hypothesis import strategies as st

import yoloprep
from tests.making import plain_files, write
from yoloprep.storage.encoding import decode

NAMES = {
    "cp1252": ["piéton", "café", "Fußgänger", "niño", "œuf", "Öl", "caçamba"],
    "gbk": ["行人", "数据", "安全帽", "人", "車輛", "镕"],
}


@pytest.mark.parametrize(("encoding", "name"), [(each, name) for each, names in NAMES.items() for name in names])
def test_one_word_among_much_ascii(encoding, name):
    for text in (name, f"cat\r\n{name}\r\n", "images/a.jpg\n" * 50_000 + f"F:\\{name}\\images\\{name}.jpg"):
        decoded = decode(text.encode(encoding))
        assert decoded.text == text
        assert decoded.assumed_encoding


@given(
    st.text(st.characters(exclude_categories=("Cs", "Cc", "Cf", "Cn", "Co"))),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_leaves_no_doubt(text, encoding):
    assert decode(text.encode(encoding)) == (text, None)


def test_names_that_are_not_unicode_get_a_warning_with_the_encoding(tmp_path):
    info = yoloprep.check(write(tmp_path, plain_files(1) | {"classes.txt": "piéton\r\nvélo".encode("cp1252")}))
    (finding,) = info["details"]
    assert info["names"] == ["piéton", "vélo"]
    assert (finding["code"], finding["severity"]) == ("names-encoding", "warning")
    assert "1252" in finding["before"]
