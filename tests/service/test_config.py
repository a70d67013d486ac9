import sys
from datetime import timedelta

import pytest
from sqlalchemy import make_url

from streamefs.errors import InputError
from streamefs.service import config, silence
from streamefs.service.checkpoint import Checkpoint
from streamefs.service.monitors import Monitors
from tests.service.harness import FILE_SOURCE, JSONL, MONITOR, configure, lines, run_once

BASE = FILE_SOURCE + MONITOR
SQL = '[source]\ntype = "sql"\nurl = "{}"\ntable = "t"\ncursor = "id"' + MONITOR
HOOK = '[[sinks]]\ntype = "webhook"\nurl = "http://127.0.0.1:1/{}"\n'
PAGER = '[[sinks]]\ntype = "alertmanager"\nurl = "http://127.0.0.1:1"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('stat = "x"\n' + BASE, 'stat: unknown key. Did you mean "state"?'),
        (MONITOR, "source: this key is required"),
        (BASE.replace("[[monitors]]", "[monitors]"), "monitors: write this table with double brackets"),
        (BASE.replace('"file"', '"fiel"'), 'source.type: there is no "fiel". Did you mean "file"?'),
        (BASE.replace("path", "pth"), 'source.pth: unknown key. Did you mean "path"?'),
        (FILE_SOURCE + "silence = 15\n" + MONITOR, "source.silence: 15 is no duration"),
        (FILE_SOURCE + 'reading.decimal = ";"\n' + MONITOR, "source.reading: The decimal mark"),
        (
            FILE_SOURCE + 'reading.seperator = ";"\n' + MONITOR,
            'source.reading.seperator: unknown key. Did you mean "reading.separator"',
        ),
        (
            FILE_SOURCE + 'separator = ";"\n' + MONITOR,
            'source.separator: unknown key. Did you mean "reading.separator"',
        ),
        (
            BASE.replace("window", "windw"),
            'monitors[1].windw: Unknown setting "windw". Did you mean "window"?',
        ),
        (BASE.replace('"1h"', '"soon"'), "monitors[1].every: "),
        (BASE + 'algorithm = "magic"', "monitors[1].algorithm: "),
        (BASE.replace('name = "orders"', 'name = "../x"'), "monitors[1].name: "),
        (BASE + MONITOR, 'monitors[2].name: another monitor is named "orders"'),
        (BASE + JSONL + 'events = ["emerge"]', "sinks[1].events: input should be 'emerged'"),
        (BASE + JSONL + 'levels = ["page"]', "sinks[1].levels: input should be 'alert'"),
        (BASE + JSONL + 'levels = ["alert"]\nevents = ["emerged"]', "sinks[1].levels: none of this sink's"),
        (BASE + PAGER + 'levels = ["info"]', "sinks[1]: this sink opens incidents"),
        (BASE + PAGER + 'labels."a-b" = "c"', "sinks[1].labels.a-b: this must match"),
        (BASE + PAGER + 'expire = "1min"', "sinks[1]: expire must be at least twice repeat"),
        (BASE + HOOK + 'headers.A = "b\\nc"', "sinks[1].headers.A: this must match"),
        (BASE + HOOK.replace("//", "//me:pw@"), "sinks[1].url: put the credentials in headers"),
        (BASE + '[[sinks]]\ntype = "apprise"\nurl = "nochat://x"', "sinks[1].url: Apprise can't use"),
        (BASE + '[[reports]]\nevery = "1d"', "reports[1]: give path"),
        (
            BASE + JSONL + '[[reports]]\nevery = "1d"\nsinks = ["jsonl"]',
            'no sink named "jsonl" takes reports',
        ),
        ('watch_url = "host:80"\n' + BASE, "watch_url: this must start with https"),
        (BASE.replace('window = "4h"', ""), "monitors[1].window: A monitor needs a window"),
        (BASE + JSONL + 'monitors = ["order"]', 'sinks[1].monitors: there is no "order"'),
        (BASE + HOOK + HOOK, "sinks[2].name: another sink is the same"),
        (BASE + JSONL + JSONL + 'content = "events"', "sinks[2].path: "),
        (BASE + JSONL.replace("snapshots.jsonl", "orders.csv"), "sinks[1].path: "),
        (BASE + '[[sinks]]\ntype = "webhook"\nurl = "file:///x"', "sinks[1].url: this must start with https"),
        (
            BASE + '[[sinks]]\ntype = "webhook"\nurl = "${HOOK}"',
            "sinks[1].url: the environment variable HOOK",
        ),
        (BASE + '[[reports]]\npath = "r"', "reports[1]: give cron"),
        (BASE + '[[reports]]\npath = "r"\ncron = "0 25 * * *"', "reports[1].cron: "),
        (BASE + '[[reports]]\npath = "r"\ncron = "0 7 30 2 *"', "reports[1].cron: "),
        (BASE + '[[reports]]\npath = "r"\nevery = "1d"\ntimezone = "Mars"', "reports[1].timezone: "),
        (BASE + '[prune]\ncron = "0 3 * * *"\nevery = "1d"', "prune: give cron or every, not both"),
        (
            FILE_SOURCE + '[[monitors]]\nname = "a"\nwindow = 100\n[close]',
            'close.monitors: "a" counts records',
        ),
        ('[source]\ntype = "sql"\nurl = "sqlite:///a"\ncursor = "id"' + MONITOR, "source: give either table"),
        (SQL.format("postgresql://me:pass@word@127.0.0.1/shop"), 'source.url: write an "@" in the password'),
        ('[source]\ntype = "kafka"\nbrokers = "a"\ntopic = "t"\noptions.x = 1' + MONITOR, "source.options: "),
        ("state = \n", "not valid TOML: Invalid value (at line 1"),
    ],
)
def test_a_mistake_is_reported_with_its_key(tmp_path, text, said):
    with pytest.raises(InputError) as caught:
        config.load(configure(tmp_path, text), {})
    assert said in str(caught.value)
    assert not (tmp_path / "state").exists()


def test_all_mistakes_are_reported_at_once(tmp_path):
    with pytest.raises(InputError, match=r"(?s)source\.pth.*monitors\[1\]\.windw"):
        config.load(configure(tmp_path, BASE.replace("path", "pth").replace("window", "windw")))


def test_a_file_from_notepad_is_read_and_paths_are_relative_to_it(tmp_path):
    path = configure(tmp_path)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    loaded = config.load(path)
    assert (loaded.state, loaded.source.path) == (tmp_path / "state", tmp_path / "orders.csv")


def test_a_mistake_does_not_show_a_secret(tmp_path):
    text = '[source]\ntype = "mqtt"\nhost = "a"\ntopic = "t"\nport = "${PASSWORD}"' + MONITOR
    with pytest.raises(InputError, match=r"source\.port: .*\$\{PASSWORD\}") as caught:
        config.load(configure(tmp_path, text), {"PASSWORD": "hunter\\2"})
    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize("password", ["p@ss/word", "50%ab:c?d#e", "plain"])
def test_a_password_from_the_environment_reaches_the_database_as_it_is(tmp_path, password):
    path = configure(tmp_path, SQL.format("postgresql://${NAME}:${PASSWORD}@${HOST}/shop"))
    loaded = config.load(path, {"NAME": "me", "PASSWORD": password, "HOST": "127.0.0.1:1"})
    url = make_url(loaded.source.url)
    assert (url.username, url.password, url.host, url.database) == ("me", password, "127.0.0.1", "shop")


def test_reordering_sinks_does_not_swap_their_outboxes(tmp_path):
    def names(*order):
        routes = config.load(configure(tmp_path, BASE, *map(HOOK.format, order))).routes
        return {route.sink.url: route.name for route in routes}

    assert names("a", "b") == names("b", "a")


@pytest.mark.parametrize(("every", "hours"), [('"5min"', 1), ('"3h"', 3)])
def test_silence_is_a_whole_step_by_default_and_an_hour_at_least(tmp_path, every, hours):
    loaded = config.load(configure(tmp_path, BASE.replace('"1h"', every)))
    assert silence.patience(loaded, Monitors(loaded, Checkpoint())) == timedelta(hours=hours)


def test_another_package_can_add_a_source_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(
        """
from dataclasses import dataclass
from streamefs.service import Batch, Source

@dataclass
class Counting(Source):
    until: int

    def open(self, position, intake):
        self.next = position or 0

    def poll(self, limit):
        first, self.next = self.next, self.until
        return Batch([{"n": n % 3} for n in range(first, self.until)], caught_up=True)

    def position(self):
        return self.next
"""
    )
    (info := tmp_path / "counting-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: counting\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[streamefs.sources]\ncounting = counting:Counting\n")
    monkeypatch.syspath_prepend(tmp_path)
    for until in (25, 45):
        source = f'[source]\ntype = "counting"\nuntil = {until}'
        run_once(configure(tmp_path, source, '[[monitors]]\nname = "n"\nwindow = 40\nevery = 20', JSONL))
    assert [snapshot["window"]["end"] for snapshot in lines(tmp_path / "snapshots.jsonl")] == [20, 40]


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    for module in ("streamefs_connectors.sources.sql", "streamefs.database.drivers"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(InputError, match=r'needs sqlalchemy. Install StreamEFS with its extra "sql"'):
        config.load(configure(tmp_path, '[source]\ntype = "sql"', MONITOR))
