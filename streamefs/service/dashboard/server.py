"""The dashboard's application, and the socket that it listens on."""

import socket
import warnings
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from streamefs.data.files import ReadWarning
from streamefs.errors import InputError
from streamefs.reports.pages import asset
from streamefs.service.dashboard.explore import Explore
from streamefs.service.dashboard.guard import Guard, check_access
from streamefs.service.dashboard.watch import Watch


class Dashboard:
    """Listens from the moment it is made; `run` answers until Ctrl+C or `stop`."""

    def __init__(
        self,
        folder: Path,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
        upload_megabytes: int = 200,
    ) -> None:
        if not folder.is_dir():
            found = "is a file" if folder.exists() else "doesn't exist"
            raise InputError(f"{folder} {found}. Give a state folder, or the folder of replay's --out.")
        check_access(host, token)
        self._explore, self._watch = Explore(upload_megabytes), Watch(folder, has_token=token is not None)
        self._socket = _listen(host, port)
        port = self._socket.getsockname()[1]
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{port}/"
        application = Starlette(
            routes=[
                Route("/", self._home),
                Route("/alive", _alive),
                *self._explore.routes,
                *self._watch.routes,
                Route("/report.css", lambda _: Response(asset("report.css"), media_type="text/css")),
                Route("/report.js", lambda _: Response(asset("report.js"), media_type="text/javascript")),
                Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
            ],
            middleware=[Middleware(Guard, token=token, cookie=f"streamefs-{port}")],
            exception_handlers={InputError: _bad_request},
        )
        # Its redirects would name this server's own address, which a proxy hides.
        application.router.redirect_slashes = False
        # No access log, as an address may hold the token.
        config = uvicorn.Config(
            application, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        # Explore shows these as notices, in the page of the user whose file it is.
        warnings.filterwarnings("ignore", category=ReadWarning)
        try:
            self._server.run([self._socket])
        finally:
            self._explore.close()
            self._socket.close()

    def stop(self) -> None:
        self._server.should_exit = True

    def _home(self, request: Request) -> Response:
        return RedirectResponse("explore" if self._watch.is_empty() else "watch")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Can't listen on {host}, port {port}: {cause}. Try another --port.") from error


async def _alive(request: Request) -> Response:
    """Answered without a worker thread, so that a page can tell a slow dashboard from a frozen one."""
    return PlainTextResponse("yes")


def _bad_request(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)
