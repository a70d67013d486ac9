"""The dashboard's answers: pages and parts of pages, built on the report's templates, and downloads."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
from starlette.responses import HTMLResponse, Response

from streamefs import reports
from streamefs.errors import InputError
from streamefs.reports.pages import Section, templates


@cache
def _templates() -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(__package__), jinja2.PackageLoader(reports.__name__)]
    return templates().overlay(loader=jinja2.ChoiceLoader(loaders))


def render(name: str, **values: Any) -> Response:
    return HTMLResponse(_templates().get_template(name).render(values).encode(errors="replace"))


def rule_detail(section: Section, rule_id: str) -> Response:
    for life in section.rules:
        if life.id == rule_id:
            return render("rule.html", section=section, life=life)
    raise InputError(f'No rule "{rule_id}" here. Reload the page.')


def download(text: str, name: str, media_type: str) -> Response:
    name = re.sub(r"[^\w.]+", "-", name).strip("-.")[-120:]
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    headers = {"Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"}
    return Response(text.encode(errors="replace"), media_type=media_type, headers=headers)
