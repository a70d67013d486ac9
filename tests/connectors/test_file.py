import gzip
import os
import random
import shutil

import pandas as pd
import pytest

from streamefs.service import ConnectorError, Intake
from streamefs_connectors.sources.file import FileSource
from tests.service.harness import drain, opened, orders, records_of

HEADER = "n,word\n"


def rows(start, stop):
    return "".join(f"{n},w{n}\n" for n in range(start, stop))


def add(path, text):
    with path.open("a", newline="") as file:
        file.write(text)


class Follower:
    """Reads log.csv, with or without a restart before each reading."""

    def __init__(self, folder, restarts):
        self.path, self._restarts = folder / "log.csv", restarts
        self._source = opened(FileSource, folder, path="log.csv")

    def read(self, column="n", refused=None):
        if self._restarts:
            self._source.close()
            self._source = opened(FileSource, self.path.parent, self._source.position(), path="log.csv")
        return [record[column] for record in drain(self._source, refused=refused)]

    def rename(self, name):
        return self.path.rename(self.path.with_name(name))


@pytest.fixture(params=[False, True], ids=["running", "restarted"])
def log(tmp_path, request):
    follower = Follower(tmp_path, request.param)
    add(follower.path, HEADER + rows(0, 300))
    assert follower.read() == list(range(300))
    yield follower
    follower._source.close()


def test_a_half_written_line_waits_for_its_end(log):
    add(log.path, "300,w300\n30")
    assert log.read() == [300]
    add(log.path, "1,w301\n")
    assert log.read() == [301]
    assert log.read() == []


def test_a_quoted_line_break_stays_in_its_cell(log):
    add(log.path, '300,"two\n')
    assert log.read() == []
    add(log.path, 'lines"\n')
    assert log.read("word") == ["two\nlines"]


def test_bad_lines_are_refused_and_the_rest_is_read(log):
    add(log.path, "300,a,b,c\n" + "x" * 3_000_000 + "\n301,w301\n")
    refused = []
    assert log.read(refused=refused) == [301]
    assert [item.text[:9] for item in refused] == ["300,a,b,c", "xxxxxxxxx"]


def test_rotation_by_renaming_loses_nothing(log):
    add(log.path, rows(300, 310))
    old = log.rename("log.csv.1")
    log.path.touch()
    assert log.read() == list(range(300, 310))
    add(old, rows(310, 320).rstrip())
    add(log.path, HEADER + rows(320, 330))
    assert log.read() == list(range(310, 330))


def test_rotation_by_copying_and_truncating_loses_nothing(log):
    add(log.path, rows(300, 310))
    shutil.copy(log.path, log.path.with_name("log.csv.1"))
    log.path.write_text(HEADER + rows(310, 900))
    assert log.read() == list(range(300, 900))


def test_several_rotations_with_compression_lose_nothing(log):
    add(log.path, rows(300, 310))
    oldest = log.path.with_name("log.csv.2.gz")
    oldest.write_bytes(gzip.compress(log.path.read_bytes()))
    shutil.copystat(log.path, oldest)
    log.path.unlink()
    add(log.path.with_name("log.csv.1"), HEADER + rows(310, 320))
    add(log.path, HEADER + rows(320, 330))
    assert log.read() == list(range(300, 330))


def test_files_rotated_earlier_and_backups_are_not_read(log):
    add(earlier := log.path.with_name("log.csv.2"), HEADER + rows(-9, 0))
    os.utime(earlier, (0, 0))
    log.rename("log.csv.1")
    add(log.path.with_name("log.csv.bak"), HEADER + rows(-9, 0))
    add(log.path, HEADER + rows(300, 310))
    assert log.read() == list(range(300, 310))


def test_a_file_saved_anew_with_more_records_gives_only_those(log):
    add(newer := log.path.with_name("newer"), HEADER + rows(0, 310))
    newer.replace(log.path)
    assert log.read() == list(range(300, 310))
    log.path.write_text("")
    assert log.read() == []
    log.path.write_text(HEADER + rows(0, 320))
    assert log.read() == list(range(310, 320))


def test_an_edit_of_what_was_read_is_explained_and_not_counted_twice(log):
    log.path.write_text(HEADER + rows(0, 280) + rows(285, 400))
    with pytest.raises(ConnectorError, match="unclear which records are new"):
        log.read()


def test_the_order_of_day_and_month_outlives_a_rotation(tmp_path):
    log = Follower(tmp_path, restarts=True)
    add(log.path, "day;n\n30/01/2024 10:00;1,5\n31/01/2024 10:00;2,5\n")
    assert log.read() == [1.5, 2.5]
    log.rename("log.csv.1")
    add(log.path, "day;n\n01/02/2024 10:00;3,5\n")
    assert log.read("day") == [pd.Timestamp("2024-02-01 10:00")]


@pytest.mark.parametrize("seed", range(3))
def test_any_cuts_and_restarts_give_each_record_once(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "log.csv"
    data = ("\ufeffn,word\r\n" + "".join(f'{n},"é\n{n}"\r\n' for n in range(600))).encode()
    path.write_bytes(data[:3000])
    written, position, found = 3000, None, []
    while len(found) < 600:
        source = opened(FileSource, tmp_path, position, path="log.csv")
        found += records_of(source.poll(rng.randint(1, 80)))
        position = source.position()
        source.close()
        with path.open("ab") as file:
            written += file.write(data[written : written + rng.randint(1, 400)])
    assert found == [{"n": n, "word": f"é\n{n}"} for n in range(600)]


SAVINGS = {
    "gzip": lambda frame, path: frame.to_csv(path, index=False, compression="gzip"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "utf-16": lambda frame, path: frame.to_csv(path, index=False, encoding="utf-16", sep="\t"),
    "old mac": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\r"),
    "json": lambda frame, path: frame.to_json(path, orient="records", date_format="iso"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", date_format="iso", lines=True),
    "newest first": lambda frame, path: frame[::-1].to_csv(path, index=False),
    "german": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y %H:%M:%S"
    ),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_gives_the_same_records_however_it_is_saved(tmp_path, saving):
    frame, position, found = orders(2)[::3], None, []
    for size in (150, 200):
        SAVINGS[saving](frame[:size], tmp_path / "data")
        os.utime(tmp_path / "data", (size, size))
        source = opened(FileSource, tmp_path, position, Intake(True, "time"), path="data")
        found += drain(source)
        position = source.position()
        source.close()
    assert found == frame.to_dict("records")


def test_the_readers_advice_names_the_configurations_keys(log, caplog):
    with log.path.open("ab") as file:
        file.write(b"300,caf\xe9\n")
    assert log.read("word") == ["café"]
    assert "reading.encoding" in caplog.text and "--encoding" not in caplog.text
