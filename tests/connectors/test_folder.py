import os
import random

import pandas as pd
import pytest

from streamefs.errors import InputError
from streamefs.service import Intake, checkpoint
from streamefs_connectors.sources.folder import FolderSource
from tests.service.harness import JSONL, configure, drain, opened, orders, records_of, run_once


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


class Exports:
    """Writes files, and reads them with a restart after every batch."""

    def __init__(self, folder, time="time"):
        self.folder, self.position, self._intake = folder, None, Intake(True, time)
        self._clock, self._rng = 1000, random.Random(0)

    def write(self, name, frame, **options):
        frame.to_csv(self.folder / name, **{"index": False} | options)
        self._clock += 1
        os.utime(self.folder / name, (self._clock, self._clock))

    def read(self, batches=100):
        found = []
        for _ in range(batches):
            source = opened(FolderSource, self.folder, self.position, self._intake, path=".")
            found += records_of(batch := source.poll(self._rng.randint(100, 400)))
            self.position = source.position()
            if batch.caught_up:
                break
        return [record.get("n") for record in found]


NUMBERED = orders(4).assign(n=range(1200))


# As version 0.1 stored it, 100 records into the second file.
FORMAT_1_POSITION = {
    "week.csv": {
        "stamp": [15703, 1001000000000],
        "taken": 300,
        "start": "475f8b58085e7ce4",
        "done": True,
        "refused_under": None,
    },
    "z.csv": {
        "stamp": [15758, 1002000000000],
        "taken": 100,
        "start": "f026a2e3702b7b6c",
        "done": False,
        "refused_under": None,
    },
}


@pytest.mark.parametrize("time", ["time", None])
@pytest.mark.parametrize("name", ["week.csv", "week-{}.csv"])
def test_exports_that_overlap_give_each_record_once(tmp_path, time, name):
    exports, found = Exports(tmp_path, time), []
    for end in (500, 701, 1200):
        exports.write(name.format(end), NUMBERED[max(0, end - 601) : end])
        found += exports.read()
    assert found == list(range(1200))


@pytest.mark.parametrize("remembered", [50, 5000])
@pytest.mark.parametrize("start", [0, 200])
@pytest.mark.parametrize("name", ["week.csv", "week-2.csv"])
@pytest.mark.parametrize("unit", ["s", "h"])
def test_an_export_may_update_reorder_and_add_late_records(
    tmp_path, monkeypatch, remembered, start, name, unit
):
    monkeypatch.setattr("streamefs_connectors.sources.repeats.REMEMBERED", remembered)
    exports, frame = Exports(tmp_path), NUMBERED.assign(time=NUMBERED["time"].dt.floor(unit))
    exports.write("week.csv", frame[:640].drop([610, 625]))
    exports.read()
    frame.loc[630:636, "status"] = "refunded"
    exports.write(name, frame[start:900].sample(frac=1, random_state=0))
    found = exports.read()
    assert len(found) == len(set(found)) == 262 and min(found) >= 610
    if unit == "s":
        assert sorted(found) == [610, 625, *range(640, 900)]


def test_an_export_whose_row_numbers_change_is_known_by_its_times(tmp_path):
    exports = Exports(tmp_path)
    for start in (0, 300):
        exports.write(
            "week.csv", NUMBERED[start : start + 600].reset_index(drop=True), index=True, index_label="row"
        )
        found = exports.read()
    assert found == list(range(600, 900))


def test_an_export_that_is_replaced_while_half_read_loses_and_doubles_nothing(tmp_path):
    exports, found = Exports(tmp_path), []
    for start, end, batches in ((0, 500, 100), (100, 1000, 1), (200, 1200, 100)):
        exports.write("week.csv", NUMBERED[start:end])
        found += exports.read(batches)
    assert found == list(range(1200))


@pytest.mark.parametrize("columns", [["method", "region", "status"], ["amount"]])
def test_a_file_that_is_packed_after_it_was_read_is_not_read_again(tmp_path, columns):
    exports = Exports(tmp_path)
    exports.write("a.csv", orders(1)[["time", *columns]])
    assert len(exports.read()) == 300
    (tmp_path / "a.csv").unlink()
    exports.write("a.csv.gz", orders(1)[["time", *columns]])
    assert exports.read() == []


@pytest.mark.parametrize("columns", [["status"], ["method", "region", "status"], ["amount", "status"]])
@pytest.mark.parametrize(
    ("name", "unit"), [("shop-{}.csv", "s"), ("shop-{}.csv", "D"), ("latest.csv", "D"), ("latest.csv", None)]
)
def test_other_records_of_the_same_times_all_count(tmp_path, columns, name, unit):
    exports = Exports(tmp_path, unit and "time")
    for seed in range(4):
        frame = orders(1, seed)
        # A file that begins with the same 20 records is taken for the same file.
        frame.loc[seed, "status"] = "lost"
        frame = pd.concat([frame["time"].dt.floor(unit or "D"), frame[columns]], axis=1)
        exports.write(name.format(seed), frame)
        assert len(exports.read()) == 300


def test_the_memory_of_files_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("streamefs_connectors.sources.whole._FILES_IN_FULL", 1)
    monkeypatch.setattr("streamefs_connectors.sources.whole._FILES_IN_PART", 1)
    exports = Exports(tmp_path)
    for part in range(4):
        exports.write(f"{part}.csv", NUMBERED[part * 300 : part * 300 + 300])
    assert exports.read() == list(range(1200))
    sizes = [len(progress["recent"] or "") for progress in exports.position.values()]
    assert sizes[0] == sizes[1] == 0 < 2 * sizes[2] < sizes[3]


def test_a_file_that_is_deleted_half_read_is_told(tmp_path, caplog):
    exports = Exports(tmp_path)
    exports.write("a.csv", NUMBERED[:900])
    count = len(exports.read(1))
    (tmp_path / "a.csv").unlink()
    exports.write("b.csv", NUMBERED[900:])
    assert exports.read() == list(range(900, 1200))
    assert caplog.text.count(f"a.csv is gone, after only {count} of its records") == 1


def test_a_format_1_position_goes_on_and_learns_to_tell_repeats(tmp_path):
    exports = Exports(tmp_path)
    frame = NUMBERED.assign(version=["2.10", "2.9", "2.1"] * 400)
    exports.write("week.csv", frame[:300])
    exports.write("z.csv", frame[600:900])
    exports.position = FORMAT_1_POSITION
    exports.write("z.csv", frame[600:1000])
    assert exports.read() == list(range(700, 1000))
    exports.write("week.csv", frame[100:500])
    assert exports.read() == list(range(300, 500))
