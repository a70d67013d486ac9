"""A POST of JSON, or a GET, with one deadline for the whole call."""

import asyncio
import json
import logging
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

import httpx

from streamefs.service import ConnectorError, RejectedError

_ABOUT_THIS_MESSAGE = (400, 413, 422)
_LONGEST_RETRY_AFTER = 3600
_LONGEST_REASON = 300
_TOO_MANY_REQUESTS = 429
# PagerDuty sends no Retry-After, and advises three more tries, this many seconds apart.
RATE_LIMIT_PAUSE = 30.0

# httpx logs each address, and a webhook's address is a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)


def post(url: str, body: Any, headers: dict[str, str], timeout: timedelta) -> None:
    """Return once the receiver has answered 2xx, or raise ConnectorError with its reason.

    Redirects are not followed: that would send the headers to another host, and may drop the body.
    """
    try:
        answer, reason = asyncio.run(_exchange(url, body, headers, timeout.total_seconds()))
    except TimeoutError:
        raise ConnectorError(f"the receiver gave no answer within {timeout.total_seconds():g} s") from None
    except (httpx.HTTPError, OSError) as error:
        raise ConnectorError(f"can't reach the receiver: {str(error) or type(error).__name__}") from None
    if answer.is_success:
        return
    said = "".join(filter(str.isprintable, " ".join(reason.decode(errors="replace").split())))
    status = f"status {answer.status_code}" + (f": {said}" if said else "")
    if answer.status_code in _ABOUT_THIS_MESSAGE:
        raise RejectedError(f"the receiver refused an event with {status}")
    raise ConnectorError(f"the receiver answered with {status}", min(_pause(answer), _LONGEST_RETRY_AFTER))


def get(url: str, headers: dict[str, str], timeout: timedelta) -> Any:
    """The JSON at an address, or None if the receiver won't give it, as a proxy may not."""

    async def fetch() -> Any:
        async with httpx.AsyncClient(timeout=None, verify=_trust()) as client:
            async with asyncio.timeout(timeout.total_seconds()):
                return (await client.get(url, headers=headers)).raise_for_status().json()

    try:
        return asyncio.run(fetch())
    except httpx.ConnectError as error:
        raise ConnectorError(f"can't reach the receiver: {error}") from None
    except (httpx.HTTPError, OSError, ValueError):
        return None


def _pause(answer: httpx.Response) -> float:
    """Retry-After is in seconds, or a date."""
    asked = answer.headers.get("Retry-After", "")
    if asked.isdecimal():
        return int(asked)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
    return RATE_LIMIT_PAUSE if answer.status_code == _TOO_MANY_REQUESTS else 0


async def _exchange(
    url: str, body: Any, headers: dict[str, str], seconds: float
) -> tuple[httpx.Response, bytes]:
    """The answer, and the start of its text if it is a refusal."""
    # httpx's own timeouts hold for each read, so a receiver that trickles its answer would escape them.
    async with httpx.AsyncClient(
        timeout=None, verify=_trust(), headers={"Content-Type": "application/json"}
    ) as client:
        request = client.build_request("POST", url, content=json.dumps(body), headers=headers)
        deadline, reason = asyncio.get_running_loop().time() + seconds, b""
        async with asyncio.timeout_at(deadline):
            answer = await client.send(request, stream=True)
        if not answer.is_success:
            with suppress(TimeoutError, httpx.HTTPError):
                async with asyncio.timeout_at(deadline):
                    async for piece in answer.aiter_bytes():
                        if len(reason := reason + piece) >= _LONGEST_REASON:
                            break
        await answer.aclose()
    return answer, reason[:_LONGEST_REASON]


@cache
def _trust() -> ssl.SSLContext:
    """The machine's own certificates, which include a company's."""
    return ssl.create_default_context()
