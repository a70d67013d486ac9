import json
import random

import pandas as pd
import pytest

from streamefs_connectors.sources.columns import frame_of
from streamefs_connectors.sources.payloads import decode

ODD = [
    *(None, b"", b" ", b"7", b"{", b'{"n": 1}{"n": 2}', b'{"n": 1}\n{"n": 2}', b'[{"n": 1}]', b"[" * 100_000),
    *(b'{"n": "one"}', b'{"n": 1.5}', b'{"n": true}', b'{"n": 12345678901234567890}', b'{"n": 1, "n": 2}'),
    *(b'{"price": 12345678901234567}', b'{"word": "\xff"}', b'{"word": "\\ud83d"}', b'{"word": ["a"]}'),
    *(b'{"user.plan": "a", "user": {"plan": "b"}}', b'{"user": null}', b'{"rare": 1}', b'{"price": NaN}'),
    *(b'{\n "n": 4\n}', b'{"word": 7}', b'{"n": 1},', b'{"word": ' + b'{"a":' * 5000),
]


def regular(rng, count):
    records = (
        {
            "n": n,
            "word": "2024-03-20",
            "price": rng.choice([1, 2.5, None]),
            "user": {"plan": "é", "new": n > 9},
        }
        for n in range(count)
    )
    return [json.dumps(record).encode() for record in records]


def present(records):
    return [{name: value for name, value in record.items() if not pd.isna(value)} for record in records]


def one_by_one(payloads):
    return present(record for payload in payloads for record in decode(payload, "here"))


@pytest.mark.parametrize("framing", [b"", b"\0\0\0\0\n"])
def test_regular_messages_are_parsed_at_once(framing):
    payloads = [framing + payload for payload in regular(random.Random(0), 100)]
    assert present(frame_of(payloads).to_dict("records")) == one_by_one(payloads)


@pytest.mark.parametrize("odd", ODD, ids=lambda odd: repr(odd)[:40])
@pytest.mark.parametrize("place", [0, 41, 100])
def test_an_odd_message_gives_the_same_records_or_no_frame(odd, place):
    payloads = regular(random.Random(0), 100)
    payloads.insert(place, odd)
    frame = frame_of(payloads)
    assert frame is None or present(frame.to_dict("records")) == one_by_one(payloads)
