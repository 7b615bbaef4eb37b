"""Keeping web pages away from our servers. Listening on 127.0.0.1 does not stop one in the user's browser."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
Application = Callable[[Any, Any, Any], Awaitable[None]]


def is_own_request(headers: Mapping[str, str]) -> bool:
    """Slicer and curl name no origin, and the server's own pages name the server.

    A page whose own name was pointed at this machine gives itself away by the host. One that embeds a request as an
    image or a script sends no origin, but the browser says where it came from.
    """
    host = OWN_HOST.fullmatch(headers.get("host", ""))
    if host is None or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return False
    origin = OWN_HOST.fullmatch(headers.get("origin", "").removeprefix("http://"))
    return "origin" not in headers or (origin is not None and origin[2] == host[2])


def guarded(application: Application) -> Application:
    async def guard(scope: Any, receive: Any, send: Any) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope.get("headers", ())}
        if scope["type"] == "lifespan" or is_own_request(headers):
            await application(scope, receive, send)
        elif scope["type"] == "http":
            await send({"type": "http.response.start", "status": 403, "headers": [(b"content-type", b"text/plain")]})
            await send({"type": "http.response.body", "body": b"This server answers only programs on this machine.\n"})

    return guard
