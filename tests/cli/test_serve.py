import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from streamefs.cli.commands import serve
from streamefs.errors import InputError


def test_a_missing_folder_and_a_taken_port_are_explained(tmp_path):
    with pytest.raises(InputError, match="doesn't exist"):
        serve.serve(tmp_path / "stat")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="another --port"):
        serve.serve(tmp_path, port=taken.getsockname()[1])


def test_an_empty_token_is_refused_rather_than_taken_for_none(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMEFS_TOKEN", "")
    with pytest.raises(InputError, match="token is empty"):
        serve.serve(tmp_path, port=0)


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[dashboard\]"):
        serve.serve(tmp_path)


@pytest.mark.slow
def test_it_prints_its_address_keeps_its_token_and_stops_on_ctrl_c(tmp_path):
    token = "a-token-for-this-test"
    command = [sys.executable, "-c", "from streamefs.cli import main; main()", "serve", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, cwd=tmp_path, env={**os.environ, "STREAMEFS_TOKEN": token}, **pipes
    ) as server:
        try:
            with httpx.Client(
                base_url=server.stdout.readline().strip(), trust_env=False, timeout=60
            ) as client:
                assert client.get("/").status_code == 401
                assert "Find rules" in client.get("/", params={"token": token}, follow_redirects=True).text
        finally:
            server.send_signal(signal.SIGINT)
        output = "".join(server.communicate(timeout=60))
    assert server.returncode == 0
    assert token not in output and "Traceback" not in output
