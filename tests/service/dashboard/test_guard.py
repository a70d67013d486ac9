import pytest

from streamefs.errors import InputError
from streamefs.service.dashboard import Dashboard
from streamefs.service.dashboard.guard import check_access

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-this-test"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.com"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(InputError, match="needs a token"):
        check_access(host, None)
    check_access(host, TOKEN)


@pytest.mark.parametrize("token", ["", "short", "sixteen+letters&more"])
def test_a_weak_or_awkward_token_is_refused(folder, token):
    with pytest.raises(InputError, match="16 or more"):
        Dashboard(folder, token=token)


def test_it_listens_on_loopback_and_answers_only_to_loopback_names(client):
    assert client.base_url.host == "127.0.0.1"
    for host, status in {
        "localhost:1": 200,
        "[::1]:1": 200,
        "example.com": 403,
        "127.0.0.1.example": 403,
    }.items():
        assert client.get("/alive", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Origin": "http://example.com"},
        {"Origin": "null"},
    ],
)
def test_other_pages_can_neither_read_nor_drive_it(client, headers):
    assert client.get("/alive", headers=headers).status_code == 403
    assert client.post("/explore/files", content="a,b\n1,2\n", headers=headers).status_code == 403


def test_a_plain_form_post_is_refused(client):
    del client.headers["X-Requested-With"]
    assert client.post("/explore/files", content="a,b\n1,2\n").status_code == 403


def test_a_link_from_another_site_opens_a_page_that_no_site_may_frame(client):
    answer = client.get("/watch", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert answer.status_code == 200
    assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]


def test_with_a_token_nothing_is_served_without_it(serve):
    client = serve(token=TOKEN)
    for path in ("/", "/alive", "/static/page.js", "/?token=wrong", "/?token=温"):
        assert client.get(path).status_code == 401
    assert client.get("/alive", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    answer = client.get("/", params={"token": TOKEN}, follow_redirects=True)
    assert answer.status_code == 200
    assert TOKEN not in f"{answer.url} {dict(client.cookies)} {answer.text}"


def test_it_serves_no_file_by_path(client, folder):
    (folder / "notes.txt").write_text("private")
    for path in ("/notes.txt", "/static/%2e%2e/guard.py", "/static/..%2fguard.py"):
        assert client.get(path).status_code == 404


def test_giving_the_token_keeps_the_rest_of_the_address(serve):
    answer = serve(token=TOKEN).get("/watch/incident", params={"monitor": "a b", "token": TOKEN, "id": "i1"})
    assert (answer.status_code, answer.headers["location"]) == (303, "./incident?monitor=a+b&id=i1")
