import json

import pytest

from streamefs_connectors.sources.payloads import decode


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_half_an_emoji_is_replaced_and_a_whole_one_kept(escaped, encoding):
    text = json.dumps({"cut": "ok \ud83d", "\udc00": 1.5, "whole": "\U0001f600"}, ensure_ascii=escaped)
    payload = text.encode(encoding, errors="surrogatepass")
    assert decode(payload, "here") == [{"cut": "ok ?", "?": 1.5, "whole": "\U0001f600"}]


def test_schema_registrys_framing_is_taken_off_json_and_named_for_the_rest():
    assert decode(b'\0\0\0\0\7{"n": 1}', "here") == [{"n": 1}]
    assert "Avro or Protobuf" in decode(b"\0\0\0\0\7\2\6abc", "here").reason
