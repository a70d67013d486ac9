import pytest

from streamefs.errors import InputError
from streamefs.service import requests


def test_requests_wait_in_order(tmp_path):
    for incident in ("i2", "i1", "i3"):
        requests.submit(tmp_path, {"action": "accept", "monitor": "m", "key": None, "incident": incident})
    assert [requests.read(path).incident for path in requests.waiting(tmp_path)] == ["i2", "i1", "i3"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"action": "acept"}, 'Did you mean "accept"'),
        ({"action": "accept", "monitor": "m"}, "accept.incident"),
        ({"action": "mark", "name": ""}, "mark.name"),
        ({"action": "maintenance", "end": "2020-01-01T00:00Z"}, "end after it starts"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(tmp_path, request_, cause):
    with pytest.raises(InputError, match=cause):
        requests.submit(tmp_path, request_)
    assert list(tmp_path.iterdir()) == []
