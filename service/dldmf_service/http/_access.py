"""Who may ask what."""

import base64
import hmac
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.types import Scope

from ._problems import HttpError, protocol_of
from ._settings import Settings, is_loopback

OPEN_PATHS = {
    "/",
    "/v2/health/live",
    "/v2/health/ready",
    "/health/live",
    "/health/ready",
    "/docs",
    "/openapi.json",
}
_SAFE_METHODS = {"GET", "HEAD"}
_READING_POSTS = {"/v1/solve", "/v1/jacobian"}


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = [(key.encode(), True) for key in settings.api_key]
        self._keys += [(key.encode(), False) for key in settings.read_key]
        self._is_local_only = not (self._keys or settings.no_auth)
        self._known_host = b""

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """Raise unless the request may go on."""
        host, is_safe = headers.get(b"host", b""), scope["method"] in _SAFE_METHODS
        if self._is_local_only and host != self._known_host:
            # A page can point its own name at 127.0.0.1, and so pass for the same origin.
            if not is_loopback(_name_in(host)):
                detail = "without an API key the service answers only to localhost and 127.0.0.1"
                raise HttpError(403, "foreign_host", detail)
            self._known_host = host
        # Browsers let any page send a POST to a local port. They do say which page it was.
        origin = headers.get(b"origin")
        if not is_safe and origin is not None and origin.partition(b"://")[2] != host:
            raise HttpError(
                403, "cross_origin", "a page from another origin may not use the service"
            )
        path = scope["path"]
        if self._keys and path not in OPEN_PATHS and not path.startswith("/static/"):
            may_change = self._rights(headers.get(b"authorization", b""))
            if not (may_change or is_safe or path in _READING_POSTS or protocol_of(path)):
                raise HttpError(403, "read_only_key", "this key may solve and read, but not change")

    def _rights(self, authorization: bytes) -> bool:
        scheme, _, given = authorization.partition(b" ")
        if scheme.lower() == b"basic":  # UM-Bridge's client can send only http://user:KEY@host.
            with suppress(ValueError):
                scheme, given = b"bearer", base64.b64decode(given).partition(b":")[2]
        matches = [full for key, full in self._keys if hmac.compare_digest(key, given.strip())]
        if scheme.lower() != b"bearer" or not matches:
            raise HttpError(401, "unauthorized", "send a valid key as `Authorization: Bearer KEY`")
        return any(matches)


def _name_in(host: bytes) -> str:
    try:
        return urlsplit("//" + host.decode("latin-1")).hostname or ""
    except ValueError:
        return ""
