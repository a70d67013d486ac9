"""A replay without rules, in which the watching of each step is timed."""

import time
from unittest import mock

from streamefs import Monitor
from streamefs.stream import pipeline, watching


def replay_watched(frame, note, **options):
    """Calls `note(watch, seconds)` after each step, and returns the monitor.

    The time runs from a step's `Watch` being made until it has learnt, so it includes incidents and drift.
    """

    class TimedWatch(watching.Watch):
        def __init__(self, *arguments):
            self.started = time.process_time()
            super().__init__(*arguments)

        def learn(self):
            super().learn()
            note(self, time.process_time() - self.started)

    class NoRules:
        def __init__(self, *arguments):
            pass

        def update(self, *arguments, **options):
            return []

    monitor = Monitor(**options)
    without_rules = mock.patch.multiple(pipeline, Tracker=NoRules, follow_patterns=lambda *_: [])
    with mock.patch.object(watching, "Watch", TimedWatch), without_rules:
        for _ in monitor.replay(frame):
            pass
    return monitor
