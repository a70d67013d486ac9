"""Wherever a growing file is cut, its records and the places of its refused lines are the same."""

import json
import random
import re

import pytest

from streamefs.data.files import PieceReader, ReadOptions

DAY = "2024-01-01"
ACCESS = '1.2.3.4 - é [01/Jan/2024:00:00:00 +0000] "GET / HTTP/1.1" 200 @'
#: A format's header, its records and its broken lines. @ stands for the line's number, and ¤ for a bad byte.
FORMS = {
    "csv": (
        "time,bytes,city\n",
        [f"{DAY},@,Zürich", f'{DAY},@,"a, ""b"""', f'{DAY},@,"one\n\n""two""\nthree"'],
        [f"{DAY},@", f"{DAY},@,a,b", "soon,@,a", f"{DAY},@,¤"],
    ),
    "csv with inches": (
        "time,bytes,size,city\n",
        [f"{DAY},@,wide,Zürich", f'{DAY},@,5" wide,"one\ntwo"'],
        [f"{DAY},@,a", f"{DAY},@,a,¤"],
    ),
    "csv with backslashes": (
        "time,bytes,city\n",
        [rf'{DAY},@,"é \"b\", c"', f'{DAY},@,"5\\" wide\nand long"'],
        [f"{DAY},@", f"{DAY},@,¤"],
    ),
    "jsonl": (
        "",
        [f'{{"time": "{DAY}", "bytes": @, "city": "Zürich"}}'],
        ['{"bytes": @', '{"time": "soon", "bytes": @}', '{"bytes": @, "city": "¤"}'],
    ),
    "logfmt": ("", [f"time={DAY} bytes=@ city=Zürich"], ['@ "', "time=soon bytes=@", "bytes=@ city=¤"]),
    "access": ("", [ACCESS], ["oops @", "@ ¤"]),
}


def made_up(form, ending, rng):
    """A sound start, the rest, each record's line, and each broken line with the records before it."""
    text, good, bad = FORMS[form]
    records, broken = [], []
    for row in [good[0]] * 4 + rng.choices([*good, *good, *bad, ""], k=25):
        line = text.count("\n") + 1
        if row in good:
            records.append(line)
        elif row:
            broken.append((line, len(records)))
        text += row.replace("@", str(line)) + "\n"
    content = text.replace("\n", ending).encode().replace("¤".encode(), b"\xff")
    lines = content.splitlines(keepends=True)
    return b"".join(lines[:4]), b"".join(lines[4:]), records, broken


@pytest.mark.parametrize(("seed", "ending"), list(enumerate(["\n", "\r\n", "\r"])))
@pytest.mark.parametrize("form", FORMS)
def test_the_size_of_the_pieces_changes_no_record_and_no_place(form, seed, ending):
    rng, options = random.Random(seed), ReadOptions(time="time")
    start, rest, records, broken = made_up(form, ending, rng)
    lines = rest.splitlines(keepends=True)
    cuts = [[b"".join(lines[at : at + size]) for at in range(0, len(lines), size)] for size in (99, 5, 2, 1)]
    # A piece may end at any byte, except between a bad one and the end of its line.
    cuts.append(re.findall(rb"(?s)(?:\xff[^\r\n]*\r?\n?|.){1,%d}" % rng.randrange(5, 40), rest))
    cities = []
    for pieces in cuts:
        reader, found, refused = PieceReader("feed", options), [], []
        cities.append([])
        for index, piece in enumerate([start, *pieces]):
            frame, rejected = reader.feed(piece, last=index == len(pieces))
            for _, reason, before in rejected:
                refused.append((int(re.search(r"[Ll]ine (\d+)", reason)[1]), len(found) + before))
            found += list(frame.get("bytes", ()))
            cities[-1] += list(frame.get("city", ()))
            if rng.random() < 0.5:
                reader = PieceReader.from_dict(json.loads(json.dumps(reader.to_dict())), "feed", options)
        assert (found, refused, cities[-1]) == (records, broken, cities[0])


@pytest.mark.parametrize("pieces", [[b"3,x\n4,Z\xc3"], [b"3,x\n4,Z\xc3", b""], [b"3,x\n4,Z\xc3", b"\n"]])
def test_a_line_that_ends_in_half_a_character_is_refused_whole(pieces):
    reader = PieceReader("feed", ReadOptions())
    reader.feed("n,city\n1,Zürich\n2,Zürich\n".encode())
    results = [reader.feed(piece, last=piece is pieces[-1]) for piece in pieces]
    assert [n for frame, _ in results for n in frame.get("n", ())] == [3]
    assert [(text, reason[:7]) for text, reason, _ in results[-1][1]] == [("4,Z\ufffd", "Line 5 ")]
