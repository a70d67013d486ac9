"""Access logs and logfmt."""

import gzip
import json

import pandas as pd
import pytest

from streamefs.data.files import PieceReader, ReadOptions

COMMON = '192.168.100.107 - ann [13/May/2024:10:00:00 +0200] "GET /pay?x=1 HTTP/1.1" 500 63'
COMBINED = COMMON + r' "https://a.example/" "Kit/5 (\"Foo\", like Bar)"'
LOGFMT = r'ts=2024-05-13T10:00:00Z level=warn msg="a \"b\" c=d\n\u00e9" url=/a?b=c took=1.5 cached empty='
FIELDS = {
    "client": "192.168.100.107", "user": "ann", "time": pd.Timestamp("2024-05-13 08:00Z"), "method": "GET",
    "path": "/pay?x=1", "protocol": "HTTP/1.1", "status": 500, "bytes": 63,
}  # fmt: skip
AGENT = {"referer": "https://a.example/", "user_agent": 'Kit/5 ("Foo", like Bar)'}


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (COMMON, FIELDS),
        (COMBINED, FIELDS | AGENT),
        (f"shop.example:443 {COMBINED} 0.25",
         FIELDS | AGENT | {"host": "shop.example:443", "extra": 0.25}),
        (COMMON.replace("500 63", "304 -"), FIELDS | {"status": 304, "bytes": 0}),
        (COMMON.replace("GET /pay?x=1 HTTP/1.1", r"\x16\x03"),
         FIELDS | dict.fromkeys(["method", "path", "protocol"])),
        (COMMON.replace("ann", "john doe"), FIELDS | {"user": "john doe"}),
        ("shop " + COMMON.replace("ann", "john q doe"), FIELDS | {"host": "shop", "user": "john q doe"}),
        ("shop " + COMMON.replace("ann", "-"), FIELDS | {"host": "shop", "user": None}),
        (COMMON.replace("x=1", r"\x22caf\xC3\xA9\x22\xFF\\x22"), FIELDS | {"path": r'/pay?"café"\xff\x22'}),
        (r'"user id"=7 "a=b"="\xc3\xa9" ok=yes', {"user id": 7, "a=b": "é", "ok": "yes"}),
        (LOGFMT, {"ts": pd.Timestamp("2024-05-13 10:00Z"), "level": "warn", "msg": 'a "b" c=d\né',
                  "url": "/a?b=c", "took": 1.5, "cached": "true", "empty": None}),
    ],
)  # fmt: skip
def test_a_log_line_gives_its_fields(line, fields, load, values):
    frame = load(gzip.compress(f"{line}\r\n".encode() * 3))
    assert values(frame) == {name: [value] * 3 for name, value in fields.items()}
    assert frame.attrs["notices"] == []


@pytest.mark.parametrize("line", [COMBINED, LOGFMT])
def test_other_lines_in_a_log_are_skipped_and_counted(line, load):
    frame = load("cut short\n" + f"{line}\n" * 20 + "panic: oh no\n" * 4)
    assert len(frame) == 20
    assert "Line 1 " in frame.attrs["notices"][0] and "5 lines" in frame.attrs["notices"][-1]


@pytest.mark.parametrize("line", [COMBINED, LOGFMT])
def test_a_growing_log_is_read_across_restarts_and_rotation(line, load, values):
    reader = PieceReader("feed", ReadOptions())
    assert values(reader.feed(f"{line}\n".encode())[0]) == values(load(line))
    reader = PieceReader.from_dict(
        json.loads(json.dumps(reader.next_file().to_dict())), "feed", ReadOptions()
    )
    frame, rejected = reader.feed(f"broken\n{line}\n".encode())
    assert values(frame) == values(load(line))
    assert [text for text, *_ in rejected] == ["broken"]


def test_a_table_with_equals_signs_is_no_log(load):
    assert list(load("id,note\n1,a=1 b=2\n2,a=3 b=4\n")) == ["id", "note"]
