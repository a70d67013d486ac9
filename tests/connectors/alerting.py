"""A real Prometheus and Alertmanager, on loopback only. `.ci/services` installs them."""

import json
import shutil
import subprocess
from urllib.parse import urlencode

import pytest

from tests.service.harness import free_port, get, listens, wait_for


class _Server:
    def __init__(self, folder, program, settings, *options):
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._folder = folder / program
        self._folder.mkdir(parents=True)
        (self._folder / "settings.yml").write_text(json.dumps(settings))
        found = shutil.which(program) or pytest.fail(f"{program} is not installed; run .ci/services")
        self._command = [
            found,
            "--config.file=settings.yml",
            f"--web.listen-address=127.0.0.1:{self._port}",
            *options,
        ]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, cwd=self._folder, stderr=subprocess.DEVNULL)
        wait_for(lambda: listens(self._port) and get(f"{self.url}/-/ready")[0] == 200)
        return self

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()


class Alertmanager(_Server):
    """Groups alerts by monitor, and notifies a webhook."""

    def __init__(self, folder, webhook):
        settings = {
            "route": {
                "receiver": "hook",
                "group_by": ["monitor"],
                "group_wait": "2s",
                "group_interval": "1s",
            },
            "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook}]}],
        }
        super().__init__(
            folder, "prometheus-alertmanager", settings, "--storage.path=.", "--cluster.listen-address="
        )
        self.sink = f'[[sinks]]\ntype = "alertmanager"\nurl = "{self.url}"\n'

    def firing(self):
        return json.loads(get(f"{self.url}/api/v2/alerts")[1])


class Prometheus(_Server):
    def __init__(self, folder, port):
        job = {
            "job_name": "streamefs",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
        }
        super().__init__(folder, "prometheus", {"scrape_configs": [job]}, "--storage.tsdb.path=data")

    def value(self, query):
        """The query's one value, or None."""
        found = json.loads(get(f"{self.url}/api/v1/query?{urlencode({'query': query})}")[1])["data"]["result"]
        return float(found[0]["value"][1]) if found else None
