import pytest
from markdown_it import MarkdownIt

from streamefs.reports import markdown
from tests.reports import made


def test_it_tells_the_news_then_each_rule_with_both_rates():
    snapshots = made.snapshots(rules=1, ended=0)
    snapshots[-1]["rules"][0]["counts"] = {"covered": 1000, "hits": 500, "class_total": 3000, "total": 26000}
    snapshots[-1]["set_aside"] = {"too late": 3}
    text = markdown(snapshots, title="Delays", since={None: 8})
    assert text.startswith("**Delays**\n\nNo incident since the last report.\n\nThe share of “late” was")
    assert "1 column shift since the last report.\n\n- 5 Mar 2013: Shift: temp rose" in text
    assert "→ late in 50% of its 1,000 records, against 10% elsewhere" in text
    assert "Set aside: 3 records (too late)." in text


def test_it_stays_short_with_sixty_rules():
    text = markdown(made.snapshots(rules=60), title="Delays")
    assert len(text) < 2000
    assert "and 55 more rules" in text


def test_it_says_so_when_there_is_no_rule():
    assert "No standing rule" in markdown(made.snapshots(rules=0, ended=0), title="Delays")
    assert "No standing rule" in markdown(made.snapshots(rules=1, steps=2, ended=0), title="Only on trial")
    assert "No step has closed" in markdown([], title="Delays")


@pytest.mark.parametrize(
    "name",
    [*made.ODD_NAMES, "*a*", "_a_ b_c", "[a](b)", "`a`", "# a", "1. a", "- a", "> a", "&lt;", "~~a~~", "a\\"],
)
def test_users_text_stays_text(name):
    snapshots = made.snapshots(rules=1, ended=0, columns=(name, "b", "c"))
    tokens = MarkdownIt("commonmark").enable("strikethrough").parse(markdown(snapshots, title="Delays"))
    (last,) = [token for token in tokens if "of its" in token.content]
    assert {child.type for child in last.children} == {"text"}
    assert "".join(child.content for child in last.children).startswith(f"{name} is at least High")


def test_a_category_pages_nobody():
    text = markdown(made.snapshots(category="@channel <!here> https://example.com"), title="Delays")
    assert not any(live in text for live in ("@channel", "<!here", "https://"))
