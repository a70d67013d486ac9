import os

import pytest

from streamefs.errors import InputError
from streamefs.service import Intake, checkpoint
from streamefs_connectors.sources.folder import FolderSource
from tests.service.harness import JSONL, configure, drain, opened, records_of, run_once


def arrive(folder, name, numbers, extra=""):
    (folder / name).write_text("n,word\n" + "".join(f"{n},w\n" for n in numbers) + extra)
    os.utime(folder / name, (1000, 1000))


def read(folder, position=None, refused=None, **keys):
    source = opened(FolderSource, folder, position, path=".", **keys)
    return [record["n"] for record in drain(source, refused=refused)], source.position()


def test_files_are_read_once_in_the_order_of_their_numbers(tmp_path):
    arrive(tmp_path, "part-10.csv", [3, 4])
    arrive(tmp_path, "part-9.csv", [1, 2])
    arrive(tmp_path, "part-11.csv.tmp", [5, 6])
    found, position = read(tmp_path)
    assert found == [1, 2, 3, 4]
    (tmp_path / "part-11.csv.tmp").rename(tmp_path / "part-11.csv")
    (tmp_path / "part-9.csv").rename(tmp_path / "part-9.done.csv")
    assert read(tmp_path, position)[0] == [5, 6]


def test_renamed_files_of_one_size_and_time_are_told_apart(tmp_path):
    for n in range(1, 6):
        arrive(tmp_path, f"{n}.csv", [n])
    position = read(tmp_path)[1]
    for n in range(1, 6):
        (tmp_path / f"{n}.csv").rename(tmp_path / f"done-{9 - n}.csv")
    arrive(tmp_path, "a.csv", [7])
    found, position = read(tmp_path, position)
    assert (found, len(position)) == ([7], 6)


def test_a_restart_within_a_file_goes_on_at_the_next_record(tmp_path):
    arrive(tmp_path, "a.csv", range(100))
    source = opened(FolderSource, tmp_path, path=".")
    assert len(records_of(source.poll(7))) == 7
    assert read(tmp_path, source.position())[0] == list(range(7, 100))


def test_a_grown_file_gives_its_new_records_and_a_replaced_one_all(tmp_path):
    arrive(tmp_path, "a.csv", [1, 2])
    position = read(tmp_path)[1]
    arrive(tmp_path, "a.csv", [1, 2, 3.5])
    found, position = read(tmp_path, position)
    assert found == [3.5]
    arrive(tmp_path, "a.csv", [7, 8, 9, 10, 11])
    assert read(tmp_path, position)[0] == [7, 8, 9, 10, 11]


def test_a_file_that_is_still_being_written_holds_back_the_later_ones(tmp_path):
    (tmp_path / "a.csv").write_text("n,word\n1,w\n2,")
    arrive(tmp_path, "b.csv", [3, 4])
    source = opened(FolderSource, tmp_path, path=".", settle="1h")
    batch = source.poll(10)
    assert not len(batch.records) and not batch.caught_up


def test_a_bad_line_or_file_is_refused_once_and_the_rest_is_read(tmp_path):
    arrive(tmp_path, "a.csv", range(30), extra="30,w,too,many\n31,w\n")
    (tmp_path / "b.parquet").write_bytes(b"PAR1\0\0cut short")
    os.utime(tmp_path / "b.parquet", (1000, 1000))
    arrive(tmp_path, "c.csv", [32, 33])
    refused = []
    found, position = read(tmp_path, refused=refused)
    assert found == [*range(30), 31, 32, 33]
    assert [item.text for item in refused] == ["30,w,too,many", "b.parquet"]
    assert read(tmp_path, position)[0] == []


def test_ambiguous_dates_stop_the_source_before_anything_is_skipped(tmp_path):
    (tmp_path / "a.csv").write_text("time,n\n01/02/2024 10:00,1\n01/02/2024 11:00,2\n")
    os.utime(tmp_path / "a.csv", (1000, 1000))
    with pytest.raises(InputError, match=r"01/02/2024.*reading\.dayfirst = true"):
        drain(opened(FolderSource, tmp_path, None, Intake(True, "time"), path="."))
    assert read(tmp_path, reading={"dayfirst": True})[0] == [1, 2]


def test_the_position_forgets_deleted_files(tmp_path):
    arrive(tmp_path, "a.csv", [1, 2])
    position = read(tmp_path)[1]
    (tmp_path / "a.csv").unlink()
    arrive(tmp_path, "b.csv", [3, 4])
    found, position = read(tmp_path, position)
    assert (found, list(position)) == ([3, 4], ["b.csv"])


def test_the_services_own_files_are_no_input(tmp_path):
    arrive(tmp_path, "a.csv", range(40))
    source = '[source]\ntype = "folder"\npath = "."\npattern = "**/*"\nsettle = "1ms"'
    path = configure(tmp_path, source, '[[monitors]]\nname = "n"\nwindow = 40\nevery = 20', JSONL)
    run_once(path)
    run_once(path)
    stored = checkpoint.load(tmp_path / "state")
    assert (list(stored.position), stored.records, stored.dead_letter_count) == (["a.csv"], 40, 0)
