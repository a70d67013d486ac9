import json

import pytest

from streamefs.errors import InputError
from streamefs.service.dashboard import series
from streamefs.service.dashboard.folder import SnapshotFolder
from streamefs.service.dashboard.keys import monitor_keys
from streamefs.service.history import History
from tests.reports import made

NAME = "snapshots.jsonl"


def lines(snapshots):
    return "".join(json.dumps(snapshot) + "\n" for snapshot in snapshots)


def read(sources, name=NAME):
    return sources.keys(name, sources.listing())


def steps(sources, name=NAME):
    return {key or None: [each.number for each in found.latest] for key, found in read(sources, name).items()}


def keep(folder, snapshots):
    history = History(folder)
    for snapshot in snapshots:
        history.add_snapshot("delays", snapshot, 0)
    history.close()


def test_a_growing_file_is_followed_and_a_half_written_line_waits(folder):
    text = lines(made.snapshots(steps=3))
    sources = SnapshotFolder(folder)
    for end, expected in (
        (50, {}),
        (-50, {None: [1, 2]}),
        (-1, {None: [1, 2, 3]}),
        (None, {None: [1, 2, 3]}),
    ):
        (folder / NAME).write_text(text[:end])
        assert steps(sources) == expected


def test_a_replay_that_is_run_again_replaces_the_old_one(folder):
    sources = SnapshotFolder(folder)
    for key, count in (("old", 3), ("longer", 5), ("shorter", 1)):
        (folder / NAME).write_text(lines(made.snapshots(steps=count, key=key)))
        assert steps(sources) == {key: list(range(1, count + 1))}


def test_a_services_history_is_followed_even_when_it_starts_afresh(folder):
    sources = SnapshotFolder(folder)
    for count in (2, 4):
        keep(folder, made.snapshots(steps=count))
        assert steps(sources, "delays") == {None: list(range(1, count + 1))}
    for path in folder.iterdir():
        path.unlink()
    keep(folder, made.snapshots(steps=1, key="new"))
    assert steps(sources, "delays") == {"new": [1]}


def test_monitors_that_share_a_file_stay_apart(folder):
    both = [{**each, "monitor": name} for each in made.snapshots(steps=2) for name in "ab"]
    (folder / NAME).write_text(lines(both))
    assert steps(SnapshotFolder(folder)) == {"a": [1, 2], "b": [1, 2]}


def test_subfolders_are_listed_but_nothing_outside_the_folder(folder):
    outside = folder.parent / "outside"
    for each in (outside, folder / "out"):
        each.mkdir()
        (each / NAME).write_text(lines(made.snapshots(steps=1)))
        keep(each, made.snapshots(steps=1))
    (folder / "link").symlink_to(outside)
    (folder / NAME).symlink_to(outside / NAME)
    sources = SnapshotFolder(folder)
    assert list(sources.listing().monitors) == ["out: delays", f"out/{NAME}"]
    for name in (NAME, f"link/{NAME}", f"../outside/{NAME}", str(outside / NAME)):
        with pytest.raises(InputError, match="Nothing to watch"):
            read(sources, name)


@pytest.mark.parametrize(
    "line",
    ["not json", "[1]", '{"step": 1}', '{"format": 2, "step": 2, "window": 3, "rules": [], "events": []}'],
)
def test_a_damaged_line_is_named(folder, line):
    (folder / NAME).write_text(lines(made.snapshots(steps=1)) + line + "\n")
    with pytest.raises(InputError, match=r"Line 2 of snapshots\.jsonl is not a snapshot"):
        read(SnapshotFolder(folder))


def test_a_later_format_asks_for_an_upgrade(folder):
    (folder / NAME).write_text(lines([{**made.snapshots(steps=1)[0], "format": 99}]))
    with pytest.raises(InputError, match="Upgrade"):
        read(SnapshotFolder(folder))


def test_a_keys_whole_snapshots_come_back_as_they_were_written(folder):
    snapshots, sources = made.with_incident(made.snapshots(key="a"), 4), SnapshotFolder(folder)
    keep(folder, snapshots)
    assert [step.snapshot for step in read(sources, "delays")["a"].latest] == snapshots


def test_many_keys_share_the_steps_that_are_kept_and_lose_no_incident(folder, monkeypatch):
    monkeypatch.setattr(series, "_STEPS_IN_ALL", 140)
    troubled = made.with_incident(made.snapshots(0, steps=100, ended=0, key="a"), 4, 7)
    keep(folder, made.snapshots(0, steps=1, ended=0, key="b") + troubled)
    key = monitor_keys("delays", read(SnapshotFolder(folder), "delays"))["a"]
    assert len(key.steps.latest) == 70
    assert [(each.length, each.ending) for each in key.incidents] == [("21 days", "back to normal")]
