"""Who may use the dashboard: this machine's user, or whoever has the token. Never another web page."""

import ipaddress
import re
import secrets
from urllib.parse import urlencode, urlsplit

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from streamefs.errors import InputError
from streamefs.service.dashboard.views import render

_PAGES = ("/", "/explore", "/watch", "/watch/incident")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_access(host: str, token: str | None) -> None:
    """Refuse to offer the dashboard to a network without a token that is hard to guess."""
    advice = "Set STREAMEFS_TOKEN to 16 or more random letters, digits, - or _."
    if token is None and not is_loopback(host):
        raise InputError(f'Other machines could reach "{host}", so the dashboard needs a token. {advice}')
    if token is not None and not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise InputError(
            f"The token is empty or too short, or has signs that an address can't hold. {advice}"
        )


class Guard(BaseHTTPMiddleware):
    """Checks every request, and tells browsers to keep every answer from other sites."""

    def __init__(self, app: ASGIApp, token: str | None, cookie: str) -> None:
        super().__init__(app)
        self._token = token
        self._cookie = cookie
        # Browsers send a cookie to every port of a host, so it holds a pass for this run, not the token.
        self._pass = secrets.token_urlsafe()

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._refusal_or_login(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal_or_login(self, request: Request) -> Response | None:
        """The answer to a request that goes no further."""
        if _from_another_page(request):
            return PlainTextResponse("Only the dashboard's own pages may ask for this.", 403)
        if self._token is None:
            # Any site can point its own name at 127.0.0.1, and would then count as the same origin.
            host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
            return None if is_loopback(host) else PlainTextResponse("Open the dashboard as localhost.", 403)
        path = request.scope["path"]
        query = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
        if path in _PAGES and _same(request.query_params.get("token"), self._token):
            # Relative, as a proxy may offer the dashboard under a path of its own.
            response = RedirectResponse(f"./{path.rpartition('/')[2]}?{urlencode(query)}".rstrip("?"), 303)
            secure = request.scope["scheme"] == "https"
            response.set_cookie(self._cookie, self._pass, httponly=True, samesite="lax", secure=secure)
            return response
        if _same(request.cookies.get(self._cookie), self._pass):
            return None
        if _same(request.headers.get("authorization"), f"Bearer {self._token}"):
            return None
        refusal: Response = PlainTextResponse("This dashboard needs its token. Reload the page to give it.")
        if path in _PAGES:
            refusal = render("login.html", query=query, wrong="token" in request.query_params)
        refusal.status_code, refusal.headers["WWW-Authenticate"] = 401, "Bearer"
        return refusal


def _from_another_page(request: Request) -> bool:
    headers = request.headers
    # A browser lets no other site add a header without asking first, and we never agree.
    if request.method not in ("GET", "HEAD") and "x-requested-with" not in headers:
        return True
    if site := headers.get("sec-fetch-site"):
        followed_link = headers.get("sec-fetch-dest") == "document" and request.scope["path"] in _PAGES
        return site not in ("same-origin", "none") and not followed_link
    return "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")


def _same(given: str | None, secret: str) -> bool:
    return given is not None and secrets.compare_digest(given.encode(errors="replace"), secret.encode())
