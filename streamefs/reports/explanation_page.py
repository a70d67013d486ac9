"""An explanation as a page of its own, and as a notebook shows it."""

from pathlib import Path

from markupsafe import Markup

from streamefs.reports.effect import Json
from streamefs.reports.pages import asset, templates, write_page


def explanation_page(explanation: Json, *, title: str) -> str:
    """The JSON of `explain` as one self-contained HTML page."""
    page = templates().get_template("explanation_page.html")
    return page.render(title=title, explanation=explanation, style=Markup(asset("report.css")))


def write_explanation(explanation: Json, path: Path, *, title: str) -> Path:
    return write_page(path, explanation_page(explanation, title=title))


def explanation_html(explanation: Json) -> str:
    """For a notebook."""
    return templates().get_template("explanation_notebook.html").render(explanation=explanation)
