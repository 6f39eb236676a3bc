import pytest

from shim.model.text import decode_text, printable

TEXT = "name: équipe\nvalue: 1\n"


@pytest.mark.parametrize("mark", ["", "\ufeff", "\ufeff\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_way_of_saving_reads_the_same(encoding, newline, mark):
    assert decode_text((mark + TEXT.replace("\n", newline)).encode(encoding)) == TEXT


def test_an_empty_file_is_empty_text():
    assert decode_text(b"") == ""


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_another_encoding_is_refused_with_its_line(mark):
    with pytest.raises(ValueError, match="line 2: byte 0xe9 is not UTF-8"):
        decode_text(mark + "a: 1\r\nb: équipe\r\n".encode("cp1252"))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_cut_file_is_refused_with_its_line(encoding, mark):
    with pytest.raises(ValueError, match=f"line 2: .* is not {encoding[:6].upper()};"):
        decode_text((mark + TEXT).encode(encoding)[:-1])


def test_controls_and_direction_marks_are_spelled_out():
    assert printable("a\x1b[2J\u202eb\nc\x9b\ud800") == r"a\x1b[2J\u202eb\nc\x9b\ud800"


def test_ordinary_text_is_left_alone():
    assert printable("équipe\u00a0日本 C:\\x") == "équipe\u00a0日本 C:\\x"
