"""Mail and alerts."""

from collections.abc import Callable
from typing import Any

from chainsched import notify
from chainsched.config.mail import EVENTS, RECIPIENTS
from chainsched.config.toml.table import Table, duration
from chainsched.config.values import flag, name, port, several, text
from chainsched.notify import Mailer, MailRule, MailServer

_RULE: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(RECIPIENTS, several(name)),
    **dict.fromkeys(EVENTS, flag),
}


def mailer(table: Table) -> None:
    mail = table.blueprint.mail
    connection = table.pick(
        {
            **dict.fromkeys(("security", "user", "password"), text),
            "port": port,
            "cafile": table.path,
            "timeout": duration,
        }
    )
    server = table.make(_server, table.need("host", name), **connection)
    mail.general = table.pick(_RULE)
    options = table.pick({"sender": name, "digest": duration})
    mail.mailer = table.make(Mailer, server, rule=table.make(MailRule, **mail.general), **options)


def _server(host: str, **options: Any) -> MailServer:
    try:
        return MailServer(host, **options)
    except OSError as error:
        raise ValueError(f"cannot use the cafile {options.get('cafile')}: {error}") from None


def rule(owner: Table, own_name: str) -> None:
    table = owner.table("mail")
    owner.blueprint.mail.add_rule(table, own_name, table.pick(_RULE))


def alerts(entry: Table, id: str) -> list[tuple[Any, Any]]:
    """Return the trigger and the job of each check on the entry."""
    table = entry.table("alert")
    by = table.get("late_by", table.pattern)
    within, after = table.get("within", duration), table.get("slow_after", duration)
    if table.has("within") and not table.has("late_by"):
        table.complain('within needs late_by, the times at which to look, such as "@hourly"')
    made = [
        table.make(notify.late_alert, id, by=by, within=within) if by else None,
        table.make(notify.slow_alert, id, after=after) if after is not None else None,
    ]
    return [alert for alert in made if alert]
