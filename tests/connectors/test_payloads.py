import json
import random

import pandas as pd
import pytest

from streamefs_connectors.sources.payloads import decode, table_of

ODD = [
    *(None, b"", b" ", b"7", b"{", b'{"n": 1}{"n": 2}', b'{"n": 1}\n{"n": 2}', b'[{"n": 1}]', b"[" * 100_000),
    *(b'{"n": "one"}', b'{"n": 1.5}', b'{"n": true}', b'{"n": 12345678901234567890}', b'{"n": 1, "n": 2}'),
    *(b'{"price": 12345678901234567}', b'{"word": "\xff"}', b'{"word": "\\ud83d"}', b'{"word": ["a"]}'),
    *(b'{"user.plan": "a", "user": {"plan": "b"}}', b'{"user": null}', b'{"rare": 1}', b'{"price": NaN}'),
    *(b'{"word": "\\udc00"}', b'{"\\ud83d": 1}', b'{"n": 1}\n', b'{"n": []}', b'{"n": 1234567890123456789}'),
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
    assert present(table_of(payloads).to_pylist()) == one_by_one(payloads)


@pytest.mark.parametrize("odd", ODD, ids=lambda odd: repr(odd)[:40])
@pytest.mark.parametrize("place", [0, 41, 100])
def test_an_odd_message_gives_the_same_records_or_no_table(odd, place):
    payloads = regular(random.Random(0), 100)
    payloads.insert(place, odd)
    table = table_of(payloads)
    assert table is None or present(table.to_pandas().to_dict("records")) == one_by_one(payloads)


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_half_an_emoji_is_replaced_and_a_whole_one_kept(escaped, encoding):
    text = json.dumps({"cut": "ok \ud83d", "\udc00": 1.5, "whole": "\U0001f600"}, ensure_ascii=escaped)
    payload = text.encode(encoding, errors="surrogatepass")
    assert decode(payload, "here") == [{"cut": "ok ?", "?": 1.5, "whole": "\U0001f600"}]


def test_schema_registrys_framing_is_taken_off_json_and_named_for_the_rest():
    assert decode(b'\0\0\0\0\7{"n": 1}', "here") == [{"n": 1}]
    assert "Avro or Protobuf" in decode(b"\0\0\0\0\7\2\6abc", "here").reason
