"""Reading a mysql:// URL."""

import os
import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from chainsched._values import near_miss, one_of

_SCHEME = re.compile(r"(mysql|mariadb)(\+\w+)?")
_FILES = {"ssl_ca": "ca", "ssl_cert": "cert", "ssl_key": "key"}
_PASSED_ON = ("unix_socket", "read_default_file", "read_default_group")
_KNOWN = (*_FILES, *_PASSED_ON, "ssl_mode", "charset", "connect_timeout")
_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")


def parse(url: str) -> dict[str, Any]:
    """Return the driver's arguments. No error quotes the URL, which may have a password."""
    try:
        parts = urlsplit(url)
        port = parts.port
        # A bare "/", "?" or "#" in a password leaves the rest of it in another part.
        is_good = _SCHEME.fullmatch(parts.scheme) and "@" not in "".join(parts[2:])
    except (ValueError, TypeError, AttributeError):
        is_good = False
    if not is_good:
        raise ValueError(
            'the URL is not of the form "mysql://user:password@host/database"; '
            "percent-encode a password's special characters"
        )
    given = {key.replace("-", "_"): value for key, value in parse_qsl(parts.query)}
    for key in given.keys() - _KNOWN:
        raise ValueError(f'a MySQL URL has no parameter "{key}"{near_miss(key, _KNOWN)}')
    options = {
        "host": parts.hostname,
        "port": port,
        "user": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "database": unquote(parts.path[1:]),
        **{key: given.get(key) for key in _PASSED_ON},
    }
    if not (options["database"] or options["read_default_file"]):
        raise ValueError('the URL names no database, as "mysql://user@host/database" does')
    return {key: value for key, value in options.items() if value} | _tls(given)


def _tls(given: dict[str, str]) -> dict[str, Any]:
    files = {name: given[key] for key, name in _FILES.items() if key in given}
    for key in given.keys() & _FILES:
        if not os.path.isfile(given[key]):
            raise ValueError(f'{key.replace("_", "-")} is "{given[key]}", which is no file')
    usual = "VERIFY_IDENTITY" if "ca" in files else "REQUIRED" if files else "PREFERRED"
    mode = given.get("ssl_mode", usual).upper()
    one_of(mode, "ssl-mode", _MODES)
    if mode in ("DISABLED", "PREFERRED"):
        return {"ssl_disabled": mode == "DISABLED"}
    if mode == "VERIFY_IDENTITY" and "ca" not in files:
        import ssl

        context = ssl.create_default_context()  # the driver would not check the name
        if "cert" in files:
            context.load_cert_chain(files["cert"], files.get("key"))
        return {"ssl": context}
    checks = {"verify_mode": mode != "REQUIRED", "check_hostname": mode == "VERIFY_IDENTITY"}
    return {"ssl": files | checks}
