"""Access control: the API key or, without one, only loopback clients and same-origin pages."""

import ipaddress
import re
import secrets
from typing import Annotated
from urllib.parse import unquote_to_bytes

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from altrans.checker.server.config import ServerConfig

PLUGIN_ORIGIN_PATTERN = r"(?:(?:chrome|moz|safari-web)-extension|app)://[\w.-]+"
"""Browser extensions and desktop editors. A web page cannot have such an origin."""

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_key(config: ServerConfig, bearer: HTTPAuthorizationCredentials | None, api_key: str = "") -> None:
    """Raise 401 unless `bearer` or, without it, the form field `api_key` matches `config.key`."""
    if not config.key:
        return
    token = bearer.credentials if bearer else api_key
    # Headers are decoded as Latin-1. curl sends a non-ASCII key as UTF-8, and the pages percent-encode it.
    candidates = token.encode(), unquote_to_bytes(token.encode("latin-1" if bearer else "utf-8"))
    expected = config.key.get_secret_value().encode()
    if not any(secrets.compare_digest(candidate, expected) for candidate in candidates):
        detail = "the key is incorrect" if token else "a key is required: send 'Authorization: Bearer KEY'"
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def get_rejection_reason(request: Request) -> str | None:
    """For a server without a key: block remote clients, DNS rebinding and cross-site requests."""
    host = request.headers.get("host", "")
    hostname = re.sub(r":\d+$", "", host).strip("[]").lower()
    if not (is_loopback(hostname) and request.client and is_loopback(request.client.host)):
        return "without a key, this server accepts only loopback clients with a loopback Host header"
    if _is_cross_site(request, host):
        return "without a key, this server rejects cross-site requests"
    return None


def _is_cross_site(request: Request, host: str) -> bool:
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if origin := request.headers.get("origin"):
        is_plugin = path.startswith("/v2/") and re.fullmatch(PLUGIN_ORIGIN_PATTERN, origin)
        return not is_plugin and origin.partition("://")[2] != host
    is_link_target = path in ("/", "/class", "/docs")
    return not is_link_target and request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
