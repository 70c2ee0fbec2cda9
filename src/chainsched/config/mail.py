"""Who is mailed about what, for both formats."""

from typing import Any

from attrs import evolve

from chainsched.config.part import Part
from chainsched.notify import Mailer, MailRule

EVENTS = ("on_error", "on_warning", "on_success")
RECIPIENTS = ("to", "cc", "bcc")


class Mail:
    def __init__(self) -> None:
        self.mailer: Mailer | None = None
        self.general: dict[str, Any] | None = None
        """The options of the rule for all jobs, or None if no server is named."""
        self.rules: dict[str, MailRule] = {}

    def rule_of(self, job: str) -> MailRule | None:
        """Return the rule that holds for a job, with the recipients that it falls back on."""
        general = None if self.general is None else MailRule(**self.general)
        rule = self.rules.get(job, general)
        if rule and general and not any(rule.audience):
            return evolve(rule, to=general.to, cc=general.cc, bcc=general.bcc)
        return rule

    def add_rule(self, part: Part, name: str, options: dict[str, Any]) -> None:
        """Add the rule of a job, a chain or an entry. What it leaves out is as for all jobs."""
        if not options:
            return
        general = self.general or {}
        events = {event: general[event] for event in EVENTS if event in general}
        rule = part.make(MailRule, **events | options)
        if rule is None:
            return
        self.rules[name] = rule
        if not (rule.on_error or rule.on_warning or rule.on_success):
            return
        if self.general is None:
            part.warn("no mail is sent, as there is no server; name one under [mail] in TOML")
        elif not any(key in options or key in general for key in RECIPIENTS):
            part.complain("its mail has no recipient; name one here, or under [mail]")
