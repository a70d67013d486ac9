import json
import os
import random
from pathlib import Path

import pandas as pd
import pytest

from streamefs.errors import InputError
from streamefs.service import ConnectorError, Intake, checkpoint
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
    assert (found, len(position["files"])) == ([7], 6)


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
    assert (found, list(position["files"])) == ([3, 4], ["b.csv"])


def test_the_services_own_files_are_no_input(tmp_path):
    arrive(tmp_path, "a.csv", range(40))
    source = '[source]\ntype = "folder"\npath = "."\npattern = "**/*"\nsettle = "1ms"'
    path = configure(tmp_path, source, '[[monitors]]\nname = "n"\nwindow = 40\nevery = 20', JSONL)
    run_once(path)
    run_once(path)
    stored = checkpoint.load(tmp_path / "state")
    assert (list(stored.position["files"]), stored.records, stored.dead_letter_count) == (["a.csv"], 40, 0)


class Exports:
    """Writes files, and reads them with a restart after every batch."""

    def __init__(self, folder, time="time", **keys):
        self.keys, self.refused = keys, []
        self.folder, self.position, self._intake = folder, None, Intake(True, time)
        self._clock, self._rng = 1000, random.Random(0)

    def write(self, name, frame, **options):
        frame.to_csv(self.folder / name, **{"index": False} | options)
        self._clock += 1
        os.utime(self.folder / name, (self._clock, self._clock))

    def read(self, batches=100):
        found = []
        for _ in range(batches):
            source = opened(FolderSource, self.folder, self.position, self._intake, path=".", **self.keys)
            found += records_of(batch := source.poll(self._rng.randint(100, 400)))
            self.position = source.position()
            self.refused += batch.refused
            if batch.caught_up:
                break
        return [record.get("n") for record in found]


NUMBERED = orders(4).assign(n=range(1200))
# As version 0.2 stored them: a folder 50 records into its second file, a log after 300, and tables.
FORMAT_2 = json.loads(Path(__file__).with_name("format2_positions.json").read_text())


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


@pytest.mark.parametrize("name", ["week.csv", "week-2.csv"])
@pytest.mark.parametrize("keys", [{}, {"id": "n"}])
def test_rows_that_an_export_adds_hours_back_are_read(tmp_path, name, keys):
    frame = orders(24).assign(n=range(7200))
    frame["time"] += pd.to_timedelta(frame["n"] % 3, unit="s")
    exports, late = Exports(tmp_path, **keys), list(range(200, 260))
    exports.write("week.csv", frame[:7000].drop(late))
    exports.read()
    exports.write(name, frame[100:])
    assert exports.read() == [*late, *range(7000, 7200)]


@pytest.mark.parametrize("name", ["week.csv", "week-2.csv"])
@pytest.mark.parametrize("start", [800, 900])
def test_a_short_export_may_bring_rows_from_before_its_start(tmp_path, name, start):
    exports, late = Exports(tmp_path), list(range(30, 60))
    exports.write("week.csv", NUMBERED[:900].drop(late))
    exports.read()
    exports.write(name, NUMBERED.loc[[*late, *range(start, 1200)]])
    assert exports.read() == [*late, *range(900, 1200)]


def edited(frame):
    return frame.assign(status=frame["status"].mask(frame["n"].between(630, 636), "refunded"))


@pytest.mark.parametrize("start", [0, 200])
@pytest.mark.parametrize("name", ["week.csv", "week-2.csv"])
@pytest.mark.parametrize("time", ["time", None])
def test_with_an_id_an_export_may_update_reorder_and_add_late_records(tmp_path, start, name, time):
    exports = Exports(tmp_path, time, id="n")
    exports.write("week.csv", NUMBERED[:640].drop([610, 625]))
    exports.read()
    exports.write(name, edited(NUMBERED)[start:900].sample(frac=1, random_state=0))
    assert sorted(exports.read()) == [610, 625, *range(640, 900)]


@pytest.mark.parametrize("name", ["week.csv", "week-2.csv"])
@pytest.mark.parametrize("time", ["time", None])
def test_an_edited_export_asks_for_an_id_and_then_counts_nothing_twice(tmp_path, name, time):
    exports = Exports(tmp_path, time)
    exports.write("week.csv", NUMBERED[:639])
    exports.read()
    exports.write(name, edited(NUMBERED)[200:900])
    with pytest.raises(ConnectorError, match=rf'{name} overlaps .* id = "order"'):
        exports.read()
    exports.keys = {"id": "n"}
    assert exports.read() == list(range(639, 900))
    assert len(exports.refused) == 7
    exports.write(name, NUMBERED[300:].assign(status="archived"))
    assert exports.read() == list(range(900, 1200))
    assert len(exports.refused) == 7


def test_a_file_that_was_read_half_written_gives_the_rest(tmp_path):
    exports, text = Exports(tmp_path), NUMBERED[["n", "time", "amount"]].to_csv(index=False)
    found = []
    for end in (text.index("\n700,") - 2, len(text)):
        (tmp_path / "a.csv").write_text(text[:end])
        os.utime(tmp_path / "a.csv", (end, end))
        found += exports.read()
    assert found == list(range(1200))


def test_an_id_is_read_although_the_monitors_ignore_it(tmp_path):
    arrive(tmp_path, "a.csv", [1, 2])
    arrive(tmp_path, "b.csv", [2, "3b"])
    intake = Intake(True, kinds={"n": "ignored"})
    assert len(drain(opened(FolderSource, tmp_path, None, intake, path=".", id="n"))) == 3
    with pytest.raises(InputError, match=r'source\.id: there is no column "wort".*"word"'):
        read(tmp_path, id="wort")


@pytest.mark.parametrize("keys", [{}, {"id": "n"}])
@pytest.mark.parametrize("time", ["time", None])
def test_an_export_that_is_longer_than_the_memory_counts_once(tmp_path, monkeypatch, keys, time):
    monkeypatch.setattr("streamefs_connectors.sources.memory.REMEMBERED", 50)
    exports, found = Exports(tmp_path, time, **keys), []
    for start, end in ((0, 640), (0, 900), (200, 1200)):
        exports.write("week.csv", NUMBERED[start:end])
        found += exports.read()
    assert found == list(range(1200))
    assert all(len(b"".join(each["pieces"])) <= 100 * 24 for each in exports.position["memory"])


def test_a_refused_line_has_its_place_and_counts_once(tmp_path):
    exports, header, *rows = Exports(tmp_path), *NUMBERED.to_csv(index=False).splitlines(keepends=True)
    rows[450] += "a,b,c,d,e,f,g,h\n"
    for name, part in (("a.csv", rows[:600]), ("b.csv", rows[300:])):
        (tmp_path / name).write_text("".join([header, *part[::-1]]))
        os.utime(tmp_path / name, (1000, 1000))
    source = opened(FolderSource, tmp_path, None, Intake(True, "time"), path=".")
    batch = next(batch for batch in iter(lambda: source.poll(100), None) if batch.refused)
    assert 447 <= records_of(batch)[batch.refused[0].place - 1]["n"] <= 452
    assert sorted(exports.read()) == list(range(1200))
    assert len(exports.refused) == 1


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
def test_other_records_of_the_same_times_all_count_or_are_asked_about(tmp_path, columns, name, unit):
    exports = Exports(tmp_path, unit and "time")
    for seed in range(4):
        frame = orders(1, seed)
        frame = pd.concat([frame["time"].dt.floor(unit or "D"), frame[columns]], axis=1)
        exports.write(name.format(seed), frame)
        try:
            found = exports.read()
        except ConnectorError as error:
            assert "id = false" in str(error) and ("amount" not in columns or name == "latest.csv")
            exports.keys = {"id": False}
            found = exports.read()
        assert len(found) == 300


@pytest.mark.parametrize("name", ["latest.csv", "part-{}.csv"])
def test_files_that_follow_each_other_within_a_tie_all_count(tmp_path, name):
    exports, frame = Exports(tmp_path), orders(4)[["time", "status"]]
    for start in range(0, 1200, 100):
        exports.write(name.format(start), frame[start : start + 100])
        assert len(exports.read()) == 100


def test_a_file_that_is_deleted_half_read_is_told(tmp_path, caplog):
    exports = Exports(tmp_path)
    exports.write("a.csv", NUMBERED[:900])
    count = len(exports.read(1))
    (tmp_path / "a.csv").unlink()
    exports.write("b.csv", NUMBERED[900:])
    assert exports.read() == list(range(900, 1200))
    assert caplog.text.count(f"a.csv is gone, after only {count} of its records") == 1


@pytest.mark.parametrize("time", ["time", None])
def test_a_format_2_position_goes_on(tmp_path, time):
    exports = Exports(tmp_path, time)
    exports.position = FORMAT_2[f"folder {time}"]
    exports.write("a.csv", NUMBERED[:60])
    exports.write("b.csv", NUMBERED[30:120])
    assert exports.read() == list(range(80, 120))
    exports.write("a.csv", NUMBERED[40:200])
    assert exports.read() == list(range(120, 200))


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
