"""Cameras' URLs. Any part beyond the host may be a secret, so only the host is ever shown."""

import re
from urllib.parse import quote, urlsplit

from wat_pipeline.errors import InputError

SCHEMES = ("rtsp", "rtsps", "http", "https")


def is_url(source: str) -> bool:
    return "://" in source


def check_url(url: str, stream: str) -> None:
    try:
        parts = urlsplit(url)
        # An @ past the host means that a / ? or # in the password has cut the host short.
        is_sound = parts.hostname and parts.port != 0 and url.count("@") == parts.netloc.count("@")
    except ValueError:
        is_sound = False
    if not url.lower().startswith(tuple(f"{scheme}://" for scheme in SCHEMES)):
        raise InputError(
            f"The source of {stream!r} must be a URL that starts with one of {', '.join(f'{s}://' for s in SCHEMES)}."
        )
    if not is_sound or re.search(r"[\x00-\x20\x7f]", url):
        raise InputError(
            f"The URL of {stream!r} is malformed. Percent-encode any space, @, /, ?, # or % in its password, "
            "or give the password apart from it."
        )


def with_credentials(url: str, username: str, password: str) -> str:
    """The URL as FFmpeg takes it. A name or password given apart replaces the one in it."""
    parts = urlsplit(url)
    name = quote(username, safe="") or parts.username or ""
    secret = quote(password, safe="") or (parts.password or "").replace("@", "%40")
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=f"{name}:{secret}@{host}" if name or secret else host).geturl()


def shown(text: str) -> str:
    """A source, or a word of a command line, with all of a URL removed but its scheme, host and port."""
    before, separator, rest = text.partition("://")
    return before + separator + re.split(r"[/?#]", rest.rpartition("@")[2])[0]
