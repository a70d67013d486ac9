import os

import pytest

from streamefs.atomic import write_atomically


def test_a_replaced_file_keeps_its_mode_and_can_be_kept(tmp_path):
    path = tmp_path / "state"
    write_atomically(path, b"one", backup=tmp_path / "old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    write_atomically(path, b"two", backup=tmp_path / "old")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"state": b"two", "old": b"one"}
    assert path.stat().st_mode == mode


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left")

    write_atomically(tmp_path / "state", b"one")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "state", b"two")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"one"]
