"""`chainsched run`: a scheduler in the foreground, with whatever was asked for around it."""

import os
import signal
import socket
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from chainsched import FileTaskCollector, ManualService, MemoryStore, ProcessTask, Scheduler
from chainsched.cli import targets
from chainsched.cli.acting import Operator
from chainsched.cli.first_process import leave_init_behind
from chainsched.cli.output import Mistake, plainly, without_password
from chainsched.cli.signals import IDLE, RELOADS, STOPS, Signals
from chainsched.cli.terminal import log_to_terminal, logger
from chainsched.support import counted, seconds

if TYPE_CHECKING:
    from chainsched.config.collector import Configuration

LOOPBACK = "127.0.0.1"


def run(options: Namespace) -> None:
    if options.reason and not options.paused:
        options.refuse("--reason needs --paused")
    leave_init_behind()
    signals = Signals()
    signals.catch(*RELOADS, *IDLE)  # before the target's code, which may have a use for them
    with plainly():
        grace = seconds(options.grace, "--grace")
    if (kind := targets.kind_of(options.target)) == "store":
        raise Mistake(f"{options.target} is a store, and has no tasks; run what defines them")
    store, options.strict = targets.store_of(options), True
    scheduler = targets.load(options.target, options, lambda own: store or own)
    if kind == "configuration":
        with plainly():
            _configuration(scheduler).refuse_manual_services()
    if isinstance(scheduler.service, ManualService):
        raise Mistake(f"{options.target} has a ManualService, so its own program must run it")
    options.remote_bind, options.tokens, options.read_tokens = options.bind, {}, {}
    options.termination = termination = _Termination(scheduler)
    log_to_terminal(scheduler, quiet=options.quiet, is_crontab=kind == "crontab")
    signals.catch(*STOPS)
    with ExitStack() as stack:
        if kind == "configuration":
            _take_settings(scheduler, options, stack)
        with plainly():
            for add in (_mail, _metrics, _dashboard, _remote):
                add(scheduler, options, stack)
        if options.paused and not _hold(scheduler, options, signals):
            logger.info("stopped; the hold stays")
            return
        termination.start_scheduler()
        entries = counted(scheduler.count_entries(), "entry", "entries")
        logger.info("running %s, with %s", without_password(options.target), entries)
        cause = signals.serve(scheduler, options.target, is_module=kind == "module")
        if cause is None and termination.grace is not None:
            logger.info("stopping on <terminate>; a signal ends the wait for runs")
            grace = termination.grace
        has_ended = signals.stop(scheduler, grace, cause)
    if not has_ended:
        names = ", ".join(run.name for run in scheduler.executors if run.status == "stopping")
        logger.error("gave up waiting for %s", names or "the store")
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(1)  # a thread cannot be killed, and a normal exit would wait for it again
    logger.info("stopped")


class _Termination:
    """What the XML command <terminate> does here, where it may also come before the start."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.grace: float | None = None
        self._scheduler = scheduler
        self._has_started = False
        self._lock = threading.Lock()  # a stop just ahead of the start would be lost

    def start_scheduler(self) -> None:
        with self._lock:
            self._scheduler.start()
            self._has_started = True

    def __call__(self, grace: float) -> None:
        with self._lock:
            if self._has_started:
                self.grace = grace
                self._scheduler.stop(wait=False, grace=grace)
            else:  # only a signal ends the wait under --paused
                signal.raise_signal(signal.SIGTERM)


def _hold(scheduler: Scheduler, options: Namespace, signals: Signals) -> bool:
    """Return whether it was released.

    A pause alone is not enough: a started scheduler would still run what was launched by hand,
    skip its start-up triggers, and prune old history.
    """
    can_be_reached = (options.web, options.tcp_port, options.udp_port) != (None, None, None)
    if isinstance(scheduler.store, MemoryStore) and not can_be_reached:
        raise Mistake("nothing could end --paused on a store in memory; give --store or --web")
    Operator(scheduler, options).act("pause_all", catch_up=True)
    logger.warning('paused: nothing starts until "chainsched release", or the dashboard resumes it')
    return signals.await_release(scheduler)


def _configuration(scheduler: Scheduler) -> "Configuration":
    from chainsched.config.collector import Configuration

    [configuration] = (it for it in scheduler.collectors if isinstance(it, Configuration))
    return configuration


def _take_settings(scheduler: Scheduler, options: Namespace, stack: ExitStack) -> None:
    """The command line goes before the file, whose address is for XML commands alone."""
    configuration = _configuration(scheduler)
    settings = configuration.settings
    for name in ("tcp_port", "udp_port"):
        if getattr(options, name) is None:
            setattr(options, name, getattr(settings, name))
    options.remote_bind = options.bind or settings.bind
    options.tokens, options.read_tokens = settings.tokens, settings.read_tokens
    if options.tcp_port is not None or options.udp_port is not None:
        options.allow = settings.allowed_hosts | dict(options.allow)
    if configuration.mailer is not None:  # giving up on a task skips what is left to `atexit`
        stack.enter_context(configuration.mailer)


def _mail(scheduler: Scheduler, options: Namespace, stack: ExitStack) -> None:
    if options.smtp is None:
        if options.mail_to or options.mail_from:
            raise Mistake("mail needs a server; name it with --smtp")
        if _has_mailto(scheduler):
            logger.warning("MAILTO has no effect without a mail server; name one with --smtp")
        return
    from chainsched.notify import Mailer, MailRule, MailServer

    address = urlsplit(f"//{options.smtp}")
    if not address.hostname or address.path or "@" in options.smtp:
        raise Mistake("--smtp is HOST or HOST:PORT; a login comes from the environment")
    server = MailServer(
        address.hostname,
        address.port,
        security=options.smtp_security,
        user=_secret("SMTP_USER"),
        password=_secret("SMTP_PASSWORD"),
    )
    sender = options.mail_from or f"chainsched@{socket.gethostname()}"
    rule = MailRule(options.mail_to) if options.mail_to else None
    scheduler.add_listener(stack.enter_context(Mailer(server, sender=sender, rule=rule)))


def _has_mailto(scheduler: Scheduler) -> bool:
    crontabs = (it for it in scheduler.collectors if isinstance(it, FileTaskCollector))
    tasks = (getattr(row.task, "task", row.task) for it in crontabs for row in it.get_tasks())
    return any(isinstance(task, ProcessTask) and task.env.get("MAILTO") for task in tasks)


def _metrics(scheduler: Scheduler, options: Namespace, stack: ExitStack) -> None:
    if options.metrics is None:
        return
    from chainsched.notify.metrics import Metrics  # first, for it names the extra to install

    Metrics(scheduler)
    from prometheus_client import start_http_server

    host = options.bind or LOOPBACK
    with _listening("--metrics"):
        server, _ = start_http_server(options.metrics, host)
    logger.info("metrics on %s, port %d", host, server.server_port)


def _dashboard(scheduler: Scheduler, options: Namespace, stack: ExitStack) -> None:
    if options.web is None:
        return
    from chainsched import web
    from chainsched.web.access import named

    token = {**options.tokens, **named("operator", _secret("TOKEN")), **_pairs("TOKENS")}
    read = {**options.read_tokens, **named("read", _secret("READ_TOKEN")), **_pairs("READ_TOKENS")}
    host = options.bind or LOOPBACK
    with _listening("--web"):
        server = stack.enter_context(
            web.serve(scheduler, host=host, port=options.web, token=token, read_token=read)
        )
    # Printed, so that it shows with --quiet, and a made-up token reaches no logging handler.
    print(f"Dashboard: {server.sign_in_url}", flush=True)


def _remote(scheduler: Scheduler, options: Namespace, stack: ExitStack) -> None:
    if options.tcp_port is None and options.udp_port is None:
        if options.allow:
            raise Mistake("--allow is for XML commands; give them a --tcp-port or a --udp-port")
        return
    from chainsched import remote

    ports = {"tcp_port": options.tcp_port, "udp_port": options.udp_port}
    host = options.remote_bind or LOOPBACK
    with _listening("XML commands"):
        server = stack.enter_context(
            remote.serve(
                scheduler,
                allowed_hosts=options.allow,
                host=host,
                on_terminate=options.termination,
                **ports,
            )
        )
    for protocol, port in (("TCP", server.tcp_port), ("UDP", server.udp_port)):
        if port is not None:
            logger.info("XML commands on %s, %s port %d", host, protocol, port)
    if not options.allow:
        logger.warning("no host may send XML commands; allow one, as in --allow 127.0.0.1=all")


@contextmanager
def _listening(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Mistake(f"cannot listen for {what}: {error.strerror or error}") from error


def _pairs(variable: str) -> dict[str, str]:
    """Read "NAME=TOKEN NAME=TOKEN". No message may quote it."""
    pairs = [word.partition("=") for word in (_secret(variable) or "").split()]
    tokens = {name: token for name, _, token in pairs if token.strip("=")}
    if len(tokens) < len(pairs):
        raise Mistake(
            f"CHAINSCHED_{variable} is NAME=TOKEN for each name once, with spaces between them"
        )
    return tokens


def _secret(name: str) -> str | None:
    """Taken out of the environment, which every program that is run would inherit."""
    return os.environ.pop(f"CHAINSCHED_{name}", None) or None
