"""Five days of requests to a made-up web shop, in which we know what happened."""

import numpy as np
import pandas as pd

_HOURS, _REQUESTS_AN_HOUR = 5 * 24, 600
_USUAL_LATENCY = {"/home": 60, "/product": 80, "/search": 110, "/checkout": 150}


def shop_requests(seed: int = 0) -> pd.DataFrame:
    """From Monday 4 March 2024. Checkouts always fail more often, and large responses are always slower.

    On Wednesday from 14:00 to 17:00, the web site fails in us-east. On Thursday from 09:00 to 13:00,
    searches in eu take four times as long. On Friday, there are more checkouts, and Android fails more.
    """
    rng = np.random.default_rng(seed)
    busy = 1 + 0.3 * np.sin((np.arange(_HOURS) - 9) * np.pi / 12)
    hour = np.repeat(np.arange(_HOURS), rng.poisson(_REQUESTS_AN_HOUR * busy))
    count, is_friday = len(hour), hour >= 4 * 24

    def during(day: int, start: int, end: int) -> np.ndarray:
        return (hour >= 24 * day + start) & (hour < 24 * day + end)

    region = rng.choice(["eu", "us-east", "us-west", "asia"], count, p=[0.35, 0.3, 0.2, 0.15])
    device = rng.choice(["web", "ios", "android"], count, p=[0.5, 0.25, 0.25])
    page = rng.choice(["/home", "/product", "/search"], count)
    page = np.where(rng.random(count) < np.where(is_friday, 0.2, 0.1), "/checkout", page)
    size = rng.lognormal(3.5, 0.8, count)

    risk = np.where(page == "/checkout", 0.12, 0.02) + 0.06 * (is_friday & (device == "android"))
    risk[during(2, 14, 17) & (region == "us-east") & (device == "web")] = 0.4
    latency = pd.Series(page).map(_USUAL_LATENCY).to_numpy() * (1 + size / 100) * rng.lognormal(0, 0.3, count)
    latency[during(3, 9, 13) & (region == "eu") & (page == "/search")] *= 4

    seconds = np.sort(hour * 3600 + rng.integers(0, 3600, count))
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-04") + pd.to_timedelta(seconds, unit="s"),
            "region": region,
            "device": device,
            "page": page,
            "size": size.round().astype(int),
            "latency": latency.round().astype(int),
            "status": np.where(rng.random(count) < risk, "error", "ok"),
        }
    )
