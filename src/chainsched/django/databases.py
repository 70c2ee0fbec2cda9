# mypy: disable-error-code="import-untyped"
"""Where Django's databases are, as the stores take it."""

from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.core.exceptions import ImproperlyConfigured

_TLS_FILES = ("ca", "cert", "key")
_OF_MYSQL = (
    *("unix_socket", "read_default_file", "read_default_group", "ssl_mode"),
    *(f"ssl_{it}" for it in _TLS_FILES),
)


def sqlite_file(name: str) -> str:
    """Django lets SQLite read a name as a URI."""
    return unquote(urlsplit(name).path) if name.startswith("file:") else name


def postgres_dsn(database: Any) -> str:
    from psycopg import conninfo, pq

    known = {it.keyword.decode() for it in pq.Conninfo.get_defaults()}
    given = {key: it for key, it in database.get_connection_params().items() if key in known}
    if role := database.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        given["options"] = f"{given.get('options', '')} -c role={escaped}"
    return conninfo.make_conninfo(**given)


def mysql_url(database: Any) -> str:
    given = database.get_connection_params()
    query = _tls(given, database.alias) | {key: given[key] for key in _OF_MYSQL if given.get(key)}
    user, password, name = (quote(given.get(it, ""), "") for it in ("user", "password", "database"))
    host, port = given.get("host", ""), given.get("port", "")
    host = f"[{host}]" if ":" in host else host
    return f"mysql://{user}:{password}@{host}:{port}/{name}?{urlencode(query)}"


def _tls(given: dict[str, Any], alias: str) -> dict[str, Any]:
    """The store's own connections must be no less safe than the application's."""
    if given.get("ssl_disabled"):
        return {"ssl_mode": "DISABLED"}
    ssl = given.get("ssl") or {}
    if not isinstance(ssl, dict) or ssl.keys() - {*_TLS_FILES, "check_hostname"}:
        raise ImproperlyConfigured(
            f'chainsched can take only "ca", "cert", "key" and "check_hostname" from '
            f'DATABASES["{alias}"]["OPTIONS"]["ssl"]'
        )
    query = {f"ssl_{it}": ssl[it] for it in _TLS_FILES if ssl.get(it)}
    if given.get("ssl_verify_identity"):
        return query | {"ssl_mode": "VERIFY_IDENTITY"}
    if given.get("ssl_verify_cert") or ("ssl_ca" in query and not ssl.get("check_hostname", True)):
        return query | {"ssl_mode": "VERIFY_CA"}
    return query or ({"ssl_mode": "REQUIRED"} if ssl else {})
