import bz2
import gzip
import lzma
import os
import random
import shutil
import zipfile
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pytest

from streamefs.service import ConnectorError, Intake, checkpoint
from streamefs_connectors.sources.file import FileSource
from tests.connectors.test_folder import FORMAT_2, NUMBERED
from tests.service.harness import JSONL, MONITOR, configure, drain, opened, orders, records_of, run_once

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


def pack(path, packed):
    data, suffix = path.read_bytes(), packed.suffix
    if suffix == ".zip":
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("log.csv", data)
    elif suffix in (".zst", ".lz4"):
        packed.write_bytes(pa.compress(data, {".zst": "zstd", ".lz4": "lz4"}[suffix], asbytes=True))
    else:
        packed.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].compress(data))
    shutil.copystat(path, packed)
    path.unlink()


def add_later(path, text, than):
    add(path, text)
    os.utime(path, ns=(0, than.stat().st_mtime_ns + 10**9))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "lz4", "zip"])
def test_several_rotations_with_compression_lose_nothing(log, suffix):
    add(log.path, rows(300, 310))
    pack(log.path, oldest := log.path.with_name(f"log.csv.2.{suffix}"))
    add_later(log.path, HEADER + rows(310, 320), oldest)
    pack(log.path, log.path.with_name(f"log.csv.1.{suffix}"))
    add(log.path, HEADER + rows(320, 330))
    assert log.read() == list(range(300, 330))


def test_a_file_that_is_being_packed_is_read_once(log):
    old = log.rename("log.csv.2")
    add_later(plain := log.path.with_name("log.csv.1"), HEADER + rows(300, 310), old)
    log.path.with_name("log.csv.1.gz").write_bytes(gzip.compress(plain.read_bytes())[:30])
    add(log.path, HEADER + rows(310, 320))
    assert log.read() == list(range(300, 320))


def test_a_rotated_file_that_is_damaged_is_named_and_not_skipped(log):
    old = log.rename("log.csv.2")
    packed = gzip.compress((HEADER + rows(300, 310)).encode())
    (damaged := log.path.with_name("log.csv.1.gz")).write_bytes(packed[:30])
    add_later(damaged, "", old)
    add(log.path, HEADER + rows(310, 320))
    with pytest.raises(ConnectorError, match=r"log\.csv\.1\.gz is damaged"):
        log.read()
    damaged.write_bytes(packed)
    add_later(damaged, "", old)
    assert log.read() == list(range(300, 320))


@pytest.mark.parametrize("name", ["log.csv.old", "archive/log.csv.1"])
def test_a_file_rotated_to_another_name_or_folder_is_read_to_its_end(log, name):
    add(log.path, rows(300, 310))
    (log.path.parent / "archive").mkdir()
    log.path.rename(log.path.parent / name)
    add(log.path, HEADER + rows(310, 320))
    assert log.read() == list(range(300, 320))


def test_rotated_files_are_read_although_the_one_before_them_is_gone(log):
    add_later(log.path.with_name("log.csv.1"), HEADER + rows(300, 310), log.path)
    log.path.unlink()
    add(log.path, HEADER + rows(310, 320))
    assert log.read() == list(range(300, 320))


@pytest.mark.parametrize("in_place", [True, False])
def test_an_export_that_drops_old_records_gives_only_its_new_ones(log, in_place):
    for start, end, new in ((100, 2000, 300), (500, 2100, 2000), (2099, 2200, 2100)):
        (written := log.path if in_place else log.path.with_name("new")).write_text(HEADER + rows(start, end))
        written.replace(log.path)
        assert log.read() == list(range(new, end))


def test_an_export_that_overlaps_with_updates_is_explained_and_not_counted_twice(tmp_path):
    frame = orders(2)
    frame[:300].to_csv(tmp_path / "week.csv", index=False)
    source = opened(FileSource, tmp_path, None, Intake(True, "time"), path="week.csv")
    assert len(drain(source)) == 300
    frame[100:].replace("failed", "refunded").to_csv(tmp_path / "week.csv", index=False)
    for _ in range(2):
        with pytest.raises(ConnectorError, match=r"unclear which are new.*id = "):
            drain(source)


@pytest.mark.parametrize("time", ["time", None])
def test_an_export_that_is_shifted_and_edited_asks_for_an_id_and_then_counts_once(tmp_path, time):
    def read(frame, position, **keys):
        frame.to_csv(tmp_path / "week.csv", index=False)
        source = opened(FileSource, tmp_path, position, Intake(True, time), path="week.csv", **keys)
        with closing(source):
            return [record["n"] for record in drain(source, 400, refused)], source.position()

    refused, changed = [], NUMBERED.assign(status=NUMBERED["status"].mask(NUMBERED["n"] % 50 == 0, "lost"))
    position = read(NUMBERED[:600], None)[1]
    with pytest.raises(ConnectorError, match='id = "order"'):
        read(changed[200:700], position)
    found, position = read(changed[200:700], position, id="n")
    assert (found, len(refused)) == (list(range(600, 700)), 8)
    assert read(NUMBERED[300:], position, id="n")[0] == list(range(700, 1200))


def test_a_format_2_position_goes_on_in_a_file_that_is_saved_anew(tmp_path):
    for start in (0, 100):
        NUMBERED[start:400].to_csv(tmp_path / "log.csv", index=False)
        source = opened(FileSource, tmp_path, FORMAT_2["log"], Intake(True, "time"), path="log.csv")
        assert [record["n"] for record in drain(source)] == list(range(300, 400))
        source.close()


@pytest.mark.parametrize(("kind", "name"), [("file", "a.csv"), ("file", "a.csv.gz"), ("folder", "a.csv")])
def test_restarting_an_unchanged_source_counts_each_record_once(tmp_path, kind, name):
    (tmp_path / "in").mkdir()
    orders(3).to_csv(tmp_path / "in" / name, index=False)
    os.utime(tmp_path / "in" / name, (1000, 1000))
    path = configure(tmp_path, f'[source]\ntype = "{kind}"\npath = "in/{name * (kind == "file")}"', MONITOR)
    run_once(path)
    assert run_once(path, restart_source=True) == []
    assert checkpoint.load(tmp_path / "state").records == 900


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("file", "a/orders.csv", "b/sales.csv"),
        ("file", "a/orders.csv", "b/orders.csv.gz"),
        ("file", "a/orders.csv.gz", "b/sales.csv.gz"),
        ("folder", "a/orders.csv", "b/orders.csv"),
        ("folder", "a/orders.csv", "b/sales.csv"),
    ],
)
@pytest.mark.parametrize(("seed", "total"), [(0, 200), (1, 300)], ids=["renamed", "another"])
def test_restarting_the_source_at_a_new_path_counts_each_record_once(
    tmp_path, kind, before, after, seed, total
):
    for name, frame in ((before, orders(1)[:100]), (after, orders(1, seed)[:200])):
        (tmp_path / name).parent.mkdir()
        frame.to_csv(tmp_path / name, index=False)
        os.utime(tmp_path / name, (len(frame), len(frame)))
        source = f'[source]\ntype = "{kind}"\npath = "{name if kind == "file" else name[0]}"'
        run_once(configure(tmp_path, source, MONITOR, JSONL), restart_source=True)
    assert checkpoint.load(tmp_path / "state").records == total


LOG_LINES = {
    "access": '10.0.0.{n} - - [20/Mar/2024:10:00:{n:02} +0100] "GET /a HTTP/1.1" 200 {n} "-" "curl/8"\n',
    "logfmt": 'time=2024-03-20T10:00:{n:02}+01:00 level=info msg="GET /a" status=200 bytes={n}\n',
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("kind", LOG_LINES)
def test_a_log_is_followed_from_its_first_line_and_through_a_rotation(tmp_path, kind, restarts):
    log, line, refused = Follower(tmp_path, restarts), LOG_LINES[kind].format, []
    add(log.path, line(n=1))
    assert log.read("time") == [pd.Timestamp("2024-03-20T10:00:01+01:00")]
    add(log.path, line(n=2) + "a stack trace\n" + line(n=3)[:30])
    assert log.read("bytes", refused) == [2]
    add(log.path, line(n=3)[30:])
    pack(log.path, log.path.with_name("log.csv.1.xz"))
    add(log.path, line(n=4))
    assert log.read("bytes") == [3, 4]
    assert [item.text for item in refused] == ["a stack trace"]


def test_a_few_wrong_dates_at_its_start_leave_a_log_a_log(tmp_path):
    frame = orders(1)[:120]
    frame.loc[:7, "time"] += pd.Timedelta(days=365)
    frame.to_csv(tmp_path / "log.csv", index=False)
    source = opened(FileSource, tmp_path, None, Intake(False, "time"), path="log.csv")
    assert records_of(source.poll(200)) == frame.to_dict("records")
    source.close()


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
    with pytest.raises(ConnectorError, match="unclear which are new"):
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
