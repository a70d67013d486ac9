import pytest

from streamefs.service import append_once

LINES = b'{"n": 2}\n{"n": 3}\n'


@pytest.mark.parametrize("before", [b"", b'{"n": 1}\n', b'{"n": 0}\n' * 9])
def test_a_write_cut_short_anywhere_is_finished_and_not_doubled(tmp_path, before):
    path = tmp_path / "out.jsonl"
    for written in range(len(LINES) + 1):
        path.write_bytes(before + LINES[:written])
        append_once(path, LINES)
        assert path.read_bytes() == before + LINES


def test_other_text_without_a_line_break_is_left_on_its_own_line(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_bytes(b"a note")
    append_once(path, LINES)
    assert path.read_bytes() == b"a note\n" + LINES
