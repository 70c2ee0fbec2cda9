"""The listener that turns the endings of runs into mail."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from email.message import EmailMessage
from socket import gethostname
from typing import Self

from chainsched import ProcessTask, RunInterrupted, SchedulerListener, TaskExecutor, TaskTimeout
from chainsched.notify.alerts import Overdue
from chainsched.notify.letters import Notice
from chainsched.notify.outbox import Outbox, Transport, logger
from chainsched.notify.rehearsal import Rehearsal
from chainsched.notify.rules import Audience, MailRule, addresses
from chainsched.support import seconds

MAX_FACT = 1000


class Mailer(SchedulerListener):
    """Mails the endings of runs with their logs, from a thread of its own.

    The first notice for some recipients goes at once. Those that follow within `digest` go as one.
    """

    def __init__(
        self,
        server: Transport,
        *,
        sender: str | None = None,
        rule: MailRule | None = None,
        digest: float | timedelta = 300,
    ) -> None:
        if not hasattr(server, "send"):
            raise TypeError('a mailer needs a server, such as MailServer("smtp.example.com")')
        senders = addresses(sender or f"chainsched@{gethostname()}")
        if len(senders) != 1:
            raise ValueError(f"the sender must be one address, not {sender!r}")
        interval = seconds(digest, "digest")
        self._outbox = Outbox(server, senders[0], interval)
        self._rehearsal = Rehearsal(senders[0], interval)
        self._general = _checked(rule or MailRule(), "rule")
        self._rules: dict[str, MailRule] = {}

    def set_rules(self, rules: Mapping[str, MailRule]) -> None:
        """Replace all the rules that are for one entry, job or chain, by its id or name."""
        self._rules = {name: _checked(it, f'the rule for "{name}"') for name, it in rules.items()}

    @property
    def problem(self) -> str | None:
        """Why the last mail could not be sent, if it could not."""
        return self._outbox.problem

    @property
    def simulated(self) -> list[EmailMessage]:
        """What was not sent because its scheduler was simulated, with digests that still gather."""
        return self._rehearsal.messages()

    def flush(self) -> bool:
        """Send what waits now, and return whether nothing is left to offer again."""
        return self._outbox.flush()

    def close(self) -> None:
        """Flush, and log what could not be sent. This also happens when the interpreter exits."""
        self._outbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def task_succeeded(self, executor: TaskExecutor) -> None:
        self._post(executor, None)

    def task_failed(self, executor: TaskExecutor, error: BaseException) -> None:
        self._post(executor, error)
        if isinstance(error, RunInterrupted) and not executor.scheduler.is_started:
            self._outbox.hand_over()  # `stop()` waits for this; a kill may follow it at once

    def _post(self, run: TaskExecutor, error: BaseException | None) -> None:
        for audience in set(filter(any, self._audiences(run, error))):
            if run.scheduler.is_simulated:
                self._rehearsal.post(audience, _notice(run, error), run.scheduler.now())
            else:
                self._outbox.post(audience, _notice(run, error))

    def _audiences(self, run: TaskExecutor, error: BaseException | None) -> Iterator[Audience]:
        names = [run.entry, run.name, run.job.name if run.job else None, *(run.step or ())[:1]]
        if isinstance(error, Overdue):
            names = [error.entry, error.job]
        rules = self._rules
        rule = next((rules[name] for name in names if name in rules), self._general)
        if rule.wants(failed=error is not None, warned=run.warned):
            yield rule.audience if any(rule.audience) else self._general.audience
        # As in cron, output is what counts.
        if isinstance(task := _task_of(run), ProcessTask) and (error is not None or run.log()):
            try:
                yield Audience(addresses(task.env.get("MAILTO")))
            except ValueError as unfit:
                logger.error("MAILTO of %s: %s", run.entry or run.name, unfit)


def _task_of(run: TaskExecutor) -> object:
    """After a crash a run may come without its task, which its entry still has."""
    if run.task is None and run.entry is not None:
        with suppress(KeyError):
            task = run.scheduler.get(run.entry).task
            return getattr(task, "task", task)
    return run.task


def _checked(rule: MailRule, what: str) -> MailRule:
    if not isinstance(rule, MailRule):
        raise TypeError(f'{what} must be a MailRule, such as MailRule("ops@example.com"): {rule!r}')
    return rule


def _notice(run: TaskExecutor, error: BaseException | None) -> Notice:
    if isinstance(error, Overdue):
        return Notice(error.headline, str(error), "")
    chain, order, state = run.step or (None, None, None)
    facts = {
        "Job": run.name,
        "Entry": run.entry,
        "Chain": chain,
        "Order": order,
        "State": state,
        "Due": run.due.isoformat(" ", "seconds"),
        "Started": run.started and run.started.isoformat(" ", "seconds"),
        "Attempt": run.attempt,
        "Host": gethostname(),
        "Error": None if error is None else f"{type(error).__name__}: {error}",
    }
    lines = (f"{label + ':':9}{fact}"[:MAX_FACT] for label, fact in facts.items() if fact)
    if error is None:
        ending = "warned" if run.warned else "succeeded"
    else:
        ending = "timed out" if isinstance(error, TaskTimeout) else "failed"
    who = f"{chain}/{state}" if chain else run.name
    return Notice(f"{who[:120]} {ending}", "\n".join(lines), run.log())
