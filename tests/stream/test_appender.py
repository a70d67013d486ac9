import numpy as np

from streamefs.stream.window.appender import Appender


def test_a_sliding_window_is_seldom_copied_and_earlier_windows_never_change():
    rng, appender = np.random.default_rng(0), Appender()
    window, seen, copies = rng.random(20_000), [], 0
    for step in range(60):
        # Late records replace the end of the window.
        kept, new = window[200 : -50 if step % 20 == 7 else None], rng.random(200)
        window = appender.join([kept, new])
        appender.end_step()
        seen.append((window, np.concatenate([kept, new])))
        copies += not np.shares_memory(window, kept)
    assert all(np.array_equal(window, expected) for window, expected in seen)
    assert copies == 4
