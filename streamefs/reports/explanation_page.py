"""An explanation as a page of its own, and as a notebook shows it."""

from pathlib import Path

from markupsafe import Markup

from streamefs.atomic import write_atomically
from streamefs.reports.effect import Json
from streamefs.reports.pages import asset, templates


def explanation_page(explanation: Json, *, title: str) -> str:
    """The JSON of `explain` as one self-contained HTML page."""
    page = templates().get_template("explanation_page.html")
    return page.render(title=title, explanation=explanation, style=Markup(asset("report.css")))


def write_explanation(explanation: Json, path: Path, *, title: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, explanation_page(explanation, title=title).encode(errors="replace"))
    return path


def explanation_html(explanation: Json) -> str:
    """For a notebook."""
    return templates().get_template("explanation_notebook.html").render(explanation=explanation)
