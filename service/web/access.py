"""Who may see events and write: the token, and the guards against other sites."""

import hmac
import ipaddress
import os
import secrets
import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers

from labelsieve.ops.rendering import render
from labelsieve.service.settings import HttpOptions, Settings
from labelsieve.service.web.problems import ProblemError

_TOKEN_FILE, _LINK_FILE = "http-token", "label.html"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def stored_token(settings: Settings) -> str | None:
    """The one in the settings, or the one that a daemon on the loopback address has made."""
    if settings.http.token:
        return settings.http.token.get_secret_value()
    with suppress(OSError, ValueError):
        return (is_loopback(settings.http.host) and (settings.data_dir / _TOKEN_FILE).read_text().strip()) or None
    return None


def open_token(settings: Settings) -> str | None:
    """Makes one on the loopback address. Where it cannot be stored, it lasts as long as this process."""
    if (token := stored_token(settings)) or not is_loopback(settings.http.host):
        return token
    with suppress(OSError):
        # Of two daemons that start together, one wins.
        _write_private(draft := settings.data_dir / f".{secrets.token_hex(8)}", secrets.token_urlsafe(24))
        try:
            os.link(draft, settings.data_dir / _TOKEN_FILE)
        finally:
            draft.unlink()
    return stored_token(settings) or secrets.token_urlsafe(24)


def labelling_link(host: str, port: int, token: str) -> str:
    """A browser sends no fragment to the server, so the token stays out of the logs of proxies."""
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/label#token={quote(token, safe='')}"


def write_link(settings: Settings, link: str) -> str | None:
    """A page that leads to the link, and that only its owner can read. Its own address is fit for a log."""
    with suppress(OSError):
        _write_private(path := settings.data_dir / _LINK_FILE, render("link.html", link=link))
        return path.resolve().as_uri()
    return None


class Guard:
    def __init__(self, options: HttpOptions, token: str) -> None:
        self._token = token.encode()
        self._hosts = [name.lower() for name in ("localhost", options.host, socket.gethostname(), *options.hosts)]

    def check_site(self, headers: Headers) -> None:
        """A foreign name may be an attacker's, pointed at this address. A number cannot be."""
        host = headers.get("host", "")
        if not self._is_ours(host):
            raise ProblemError(403, "foreign_host", "this host name is not in http.hosts")
        if (origin := headers.get("origin")) and origin.partition("://")[2].lower() != host.lower():
            raise ProblemError(403, "cross_site", "pages from other sites may not call this")

    def check(self, headers: Headers) -> None:
        self.check_site(headers)
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise ProblemError(403, "cross_site", "pages from other sites may not call this")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if not hmac.compare_digest(given.strip().encode("latin-1"), self._token) or scheme.lower() != "bearer":
            raise ProblemError(401, "bad_token", "send the header Authorization: Bearer TOKEN, with http.token")

    def _is_ours(self, host: str) -> bool:
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return "@" not in host and (any(fnmatchcase(name, each) for each in self._hosts) or _is_address(name))
        return False


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _write_private(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
