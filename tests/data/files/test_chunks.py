"""Reading in chunks, from pipes, and piece by piece."""

import csv
import gzip
import io
import json
import os
import random

import pandas as pd
import pytest

from streamefs.data.files import PieceReader, ReadOptions, read, read_chunks, read_in_time_order
from streamefs.errors import InputError


def chunks(source, reader=read_chunks, notices=None, **options):
    return list(reader(source, ReadOptions(**options), notify=([] if notices is None else notices).append))


@pytest.fixture
def pipe():
    """A slow pipe: `send` writes to it, and `frames` reads it."""
    out, into = os.pipe()
    with open(out, "rb") as source, open(into, "wb", buffering=0) as sink:
        yield sink, read_chunks(source, ReadOptions(), notify=lambda notice: None)


def test_chunks_hold_what_read_gives(sample, write, values, small_blocks):
    path, done = write(sample.to_csv(index=False)), []
    frames = list(read_chunks(path, ReadOptions(), notify=print, progress=done.append))
    assert max(map(len, frames)) < 20
    assert values(pd.concat(frames)) == values(read(path))
    assert {tuple(dtype.kind for dtype in frame.dtypes) for frame in frames} == {tuple("MOOOOiiffffffOOf")}
    assert done == sorted(done) and done[-1] == 1 and len(set(done)) > 10


def test_late_evidence_counts_for_the_first_chunk_of_a_file(write, small_blocks):
    early, late = ",10001,01/02/2024,1.500\n".replace(",", ";"), "7;02134;13/02/2024;2,5\n"
    notices = []
    frames = chunks(write("n;zip;day;x\n" + early * 400 + late * 20 + "oops" + late[1:]), notices=notices)
    assert frames[0].iloc[0].tolist()[1:] == ["10001", pd.Timestamp("2024-02-01"), 1500]
    assert frames[0].n.dtype == "float64"
    assert len(notices) == 1 and "line 422" in notices[0]


def test_a_fast_pipe_is_held_until_a_date_tells_the_order(monkeypatch, small_blocks):
    content = b"day,n\n" + b"01/02/2024,1\n" * 900 + b"13/02/2024,1\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert chunks("-")[0].day[0] == pd.Timestamp("2024-02-01")


def test_a_slow_pipe_yields_what_has_arrived_and_kinds_never_change(pipe, values):
    sink, frames = pipe
    sink.write(b"n,later,code\n1,,a\n2,NA,b\n3,")
    first = next(frames)
    assert values(first) == {"n": [1, 2], "later": [None, None], "code": ["a", "b"]}
    assert first.later.dtype == object
    sink.write(b"2.5,7\nword,3.5,8\nword,4,9\n")
    assert values(next(frames)) == {"n": [3, None, None], "later": [2.5, 3.5, 4], "code": ["7", "8", "9"]}
    sink.write(b"4,word,10")
    sink.close()
    assert [values(frame) for frame in frames] == [{"n": [4], "later": [None], "code": ["10"]}]


def test_a_slow_pipe_does_not_wait_on_a_doubtful_date(pipe):
    sink, frames = pipe
    sink.write(b"day,n\n01/02/2024,1\n")
    with pytest.raises(InputError, match="--day-first"):
        next(frames)


def test_a_file_in_order_is_streamed_and_any_other_is_sorted(sample, write, values, small_blocks):
    tied = sample.assign(time=sample.time.dt.floor("7D"))
    notices = []
    frames = chunks(write(tied.to_csv(index=False)), read_in_time_order, notices, time="TIME")
    assert len(frames) > 10 and not notices
    mixed = tied.sample(frac=1, random_state=0)
    path = write(gzip.compress(mixed.to_csv(index=False, date_format="%m/%d/%Y").encode()))
    frames = chunks(path, read_in_time_order, notices, time="time")
    assert values(pd.concat(frames)) == values(mixed.sort_values("time", kind="stable"))
    assert "sorted" in notices[0]


def test_files_given_out_of_order_are_sorted_together(write):
    paths = [write("t,n\n2024-01-02,2\n,9\n", "a.csv"), write("t,n\n2024-01-01,1\n", "b.csv")]
    assert chunks(paths, read_in_time_order, time="t")[0].n.tolist() == [1, 2, 9]


@pytest.mark.parametrize("seed", range(12))
def test_any_text_survives_the_csv_module(seed, write, values, small_blocks):
    rng = random.Random(seed)
    bits = ["a", "é", "東", " ", ",", ";", "\t", '"', "'", "\n", "#", "|", "7"]
    cell = lambda: "x" + "".join(rng.choices(bits, k=rng.randrange(5))) + "y"  # noqa: E731
    rows = [[cell(), k, cell()] for k in range(200)]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=",;\t"[seed % 3], quoting=seed % 2).writerows([["p", "n", "q"], *rows])
    found = values(pd.concat(chunks(write(text.getvalue().encode(["utf-8", "utf-16"][seed % 4 == 0])))))
    assert [list(row) for row in zip(*found.values(), strict=True)] == rows


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_pieces_give_the_same_records_across_restarts(form, sample, values):
    sample = sample[::-4]
    if form == "csv":
        content = sample.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y %H:%M").encode(
            "cp1252"
        )
    else:
        content = sample.to_json(orient="records", lines=True, date_format="iso").encode()
    lines, frames = content.splitlines(keepends=True), []
    reader = PieceReader("feed", ReadOptions())
    for start in range(0, len(lines), 7):
        frame, rejected = reader.feed(b"".join(lines[start : start + 7]))
        assert not rejected
        frames.append(frame)
        state = json.loads(json.dumps(reader.to_dict(), allow_nan=False))
        reader = PieceReader.from_dict(state, "feed", ReadOptions())
    assert values(pd.concat(frames)) == values(sample)


def test_broken_lines_of_a_growing_source_are_set_aside(values):
    reader = PieceReader("feed", ReadOptions())
    assert reader.feed(b"t,city,n\n")[0].empty
    reader.feed("2024-01-01,Zürich,1\n".encode())
    frame, rejected = reader.feed(
        b"2024-01-02,a\n2024-01-03,b,3,4\n2024-01-04,\xff,5\n2024-01-05T00:00Z,c,6\n"
    )
    assert values(frame) == {"t": [None], "city": ["c"], "n": [6]}
    assert sorted(reason[:6] for _, reason, _ in rejected) == ["Line 3", "Line 4", "Line 5"]
    assert "line 6" in reader.notices()[0]
    assert reader.notices() == []


@pytest.mark.parametrize("top", [b"t,n\n", b"\nAn export\n\nt,n\n"])
@pytest.mark.parametrize("bad", [b"2024-01-01,1,1\n", b"soon,1\n", b'"2024-01-01,1\n'])
def test_a_refused_line_knows_how_many_records_came_before_it(top, bad):
    reader, good = PieceReader("feed", ReadOptions(time="t")), b"2024-01-01,1\n"
    for start in (top, b""):
        frame, rejected = reader.feed(start + good * 5 + bad + b"\n" + good * 9 + bad + good * 200)
        assert (len(frame), [place for *_, place in rejected]) == (214, [5, 14])


@pytest.mark.parametrize(("good", "bad"), [(b'{"n": 1}\n', b'{"n": \n'), (b"n=1 m=2\n", b'oops "\n')])
def test_a_refused_line_has_its_number_in_the_file_also_after_a_restart(good, bad):
    reader = PieceReader("feed", ReadOptions())
    reader.feed(b"# A remark shows no format.\n\n")
    reader.feed(good * 5 + good[:3])
    reader = PieceReader.from_dict(reader.to_dict(), "feed", ReadOptions())
    frame, rejected = reader.feed(good[3:] + b"\n" + bad + good)
    assert frame.n.tolist() == [1, 1]
    assert [(reason[:16], before) for _, reason, before in rejected] == [("Line 10 of feed ", 1)]


def test_an_open_quote_does_not_hold_up_a_growing_source():
    reader = PieceReader("feed", ReadOptions())
    reader.feed(b"a,b\nx,1\n")
    frame, rejected = reader.feed(b'"y,2\n' + b"z,3\n" * 200)
    assert [text for text, *_ in rejected] == ['"y,2']
    assert len(frame) == 200


def test_the_end_of_a_growing_file_releases_what_waits():
    reader = PieceReader("feed", ReadOptions())
    assert len(reader.feed(b'a,b\nx,1\nx,1\nx,1\n"y,2\nz,3\n')[0]) == 3
    frame, rejected = reader.feed(b"w,4", last=True)
    assert (frame.a.tolist(), len(rejected)) == (["z", "w"], 1)


@pytest.mark.parametrize("content", [b"n;day\n1.500;01/02/2024\n", b"01/02/2024;1.500\n"])
def test_a_rotated_file_keeps_what_was_settled(content, values):
    reader = PieceReader("feed", ReadOptions())
    reader.feed(b"day;n\n31/01/2024;0,5\n")
    reader = reader.next_file()
    assert reader.feed(b"", last=True)[0].empty
    reader = PieceReader.from_dict(reader.next_file().to_dict(), "feed", ReadOptions())
    assert values(reader.feed(content)[0]) == {"day": [pd.Timestamp("2024-02-01")], "n": [1500]}


def test_an_option_given_after_a_restart_settles_a_doubt():
    reader = PieceReader("feed", ReadOptions())
    reader.feed(b"day,n\n01/01/2024,1\n")
    reader = PieceReader.from_dict(reader.to_dict(), "feed", ReadOptions(dayfirst=False))
    assert reader.feed(b"01/02/2024,1\n")[0].day[0] == pd.Timestamp("2024-01-02")


def test_a_record_with_an_unreadable_time_is_set_aside_with_its_values():
    reader = PieceReader("feed", ReadOptions(time="t"))
    frame, rejected = reader.feed(b"t,n\n2024-01-01,1\nyesterday,2\n2024-01-02,3\n")
    assert frame.n.tolist() == [1, 3]
    assert rejected == [
        ('{"t": "yesterday", "n": "2"}', 'The time "yesterday" on line 3 of feed can\'t be read.', 1)
    ]
    assert reader.feed(b"today,4\n")[0].empty


def test_stray_quotes_and_backslashes_never_stop_a_growing_source():
    rng = random.Random(0)
    bits = ['"', '"', ",", ",", "\\", " ", "\n", "x"]
    for escaped in ('"a"', r'"a\"b"'):
        reader = PieceReader("feed", ReadOptions())
        reader.feed(f"p,q,r\n1,{escaped},2\n3,{escaped},4\n".encode())
        for _ in range(100):
            junk = "".join(rng.choices(bits, k=12))
            frame, _ = reader.feed(f"{junk}\nx\n5,end,6\n".encode(), last=True)
            assert frame.q.iloc[-1] == "end"
