"""The digest of several targets against two periods."""

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from streamefs import explain
from streamefs.metrics.wording import amount
from streamefs.reports import markdown, write_report
from tests.explanation.calendars import totals
from tests.reports import made
from tests.reports.browser import browser, layout_faults, page, problems

__all__ = ["browser", "page", "problems"]

TARGETS = ("sum(revenue)", "sum(sessions)", "orders / sessions", "revenue / orders")
PHONE = {"width": 390, "height": 664}


@pytest.fixture(scope="module")
def frame():
    """Orders in the west are worth less in the last week, and the south has doubled since last year."""
    days = pd.date_range("2023-03-06", "2024-04-07")
    frame = totals("days", 0, len(days) - 7, days)
    grown = np.where((frame.shop == "south") & (frame.time >= "2023-09-01"), 2, 1)
    return frame.assign(**{name: frame[name] * grown for name in ("sessions", "orders", "revenue")})


@pytest.fixture(scope="module")
def explanations(frame):
    return [
        explain(frame, target=target, time="time", against=against).to_dict()
        for target in TARGETS
        for against in ("previous", "year")
    ]


def test_each_target_has_one_paragraph_with_both_periods_and_its_causes(frame, explanations):
    heading, _, revenue, sessions, _, value, *_ = markdown([], title="Shop", explanation=explanations).split(
        "\n\n"
    )
    now, before, year = (
        frame[frame.time.between(start, pd.Timestamp(start) + pd.Timedelta(days=6))].revenue.sum()
        for start in ("2024-04-01", "2024-03-25", "2023-04-03")
    )
    assert heading == "**Shop**, 1 Apr 2024 to 7 Apr 2024"
    assert revenue.startswith(
        f"**total revenue: {amount(now)}.** Before {amount(before)} (−{1 - now / before:.0%})"
    )
    assert f"last year {amount(year)}" in revenue and revenue.count("shop is west") == 1
    assert "Against last year, where shop is south, it went from" in revenue
    assert "within chance" in sessions and "Where shop is west, it went from" in value


def test_a_sample_is_not_said_to_show_that_nothing_changed(explanations):
    text = markdown([], title="Shop", explanation=explanations[2] | {"sampled": True})
    assert "within chance" not in text and "estimated from a sample" in text


def test_overlapping_causes_of_a_total_took_nobodys_place():
    rows = pd.MultiIndex.from_product([list("abc"), list("wxyz"), range(7)], names=["shop", "land", "day"])
    before = rows.to_frame(index=False).assign(revenue=np.random.default_rng(0).normal(1000, 5, len(rows)))
    factor = np.where(before.shop == "a", 2, 1) * np.where(before.land == "w", 0.4, 1)
    text = str(explain(before, before.assign(revenue=before.revenue * factor), "sum(revenue)"))
    assert "shop is a, it went from" in text and "place" not in text


@pytest.mark.slow
def test_four_targets_fit_a_phones_first_screen_and_the_page_has_them_all(page, explanations, tmp_path):
    snapshots = made.snapshots(rules=1, ended=0)
    page.set_viewport_size(PHONE)
    body = MarkdownIt().render(markdown(snapshots, title="Shop", explanation=explanations))
    page.set_content(f'<body style="font: 16px/1.3 sans-serif; margin: 16px">{body}')
    last = page.locator("p", has_text="revenue / orders:").bounding_box()
    assert last["y"] + last["height"] <= PHONE["height"]
    page.goto(write_report(snapshots, tmp_path / "r.html", title="Shop", explanation=explanations).as_uri())
    page.locator(".moved > summary").first.click()
    assert page.locator(".moved").count() == len(explanations) and layout_faults(page) == []
