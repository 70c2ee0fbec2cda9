import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from chainsched import Job, JobChain, ManualService, ProcessTask, Retry, Scheduler
from chainsched.notify import Mailer, MailRule, MailServer, alert_if_late, outbox

OPS = MailRule("ops@example.com")


def fail(context):
    context.log.info("opening the ledger")
    raise ValueError("no rows")


def warn(context):
    context.log.warning("few rows")


def succeed(): ...


@pytest.fixture
def scheduler():
    """On the real clock, for a simulated one sends nothing."""
    with Scheduler(service=ManualService()) as scheduler:
        yield scheduler


@pytest.fixture
def mailing(scheduler, postbox):
    with ExitStack() as stack:

        def add(rule=OPS, security="none", **options):
            server = MailServer("127.0.0.1", postbox.port, security=security, **options)
            mailer = stack.enter_context(Mailer(server, sender="cs@example.com", rule=rule))
            scheduler.add_listener(mailer)
            return mailer

        yield add


@pytest.fixture
def run(scheduler):
    def run(task, name="export", **rules):
        scheduler.launch(Job(task, name=name, **rules))
        scheduler.run_pending()

    return run


def test_a_failure_is_mailed_once_with_its_log(postbox, mailing, run):
    postbox.open()
    mailer = mailing(MailRule("ops@example.com", cc=["cc@example.com"], bcc="bcc@example.com"))
    run(fail, retry=Retry(attempts=3))
    mail = postbox.next()
    assert mail["Subject"] == "[chainsched] export failed"
    assert set(mail.recipients) == {"ops@example.com", "cc@example.com", "bcc@example.com"}
    assert "Bcc" not in mail
    for words in ("Attempt: 3", "opening the ledger", "ValueError: no rows"):
        assert words in mail.get_content()
    assert mailer.flush() and postbox.mail.empty()


@pytest.mark.parametrize(
    ("events", "endings"),
    [
        ({}, ["failed"]),
        ({"on_warning": True}, ["failed", "warned"]),
        ({"on_error": False, "on_success": True}, ["warned", "succeeded"]),
    ],
)
def test_a_rule_picks_the_endings(postbox, mailing, run, events, endings):
    postbox.open()
    mailer = mailing(MailRule("ops@example.com", **events))
    for task in (fail, warn, succeed):
        run(task)
        mailer.flush()
    assert [mail["Subject"].split()[-1] for mail in postbox.mail.queue] == endings


def test_a_jobs_rule_stands_in_until_it_is_replaced(postbox, mailing, run):
    postbox.open()
    mailer = mailing()
    mailer.set_rules({"export": MailRule("data@example.com"), "other": MailRule(on_success=True)})
    run(fail)
    assert postbox.next().recipients == ["data@example.com"]
    run(succeed, "other")
    assert postbox.next().recipients == ["ops@example.com"]
    mailer.set_rules({})
    run(fail)
    mailer.flush()
    assert postbox.next().recipients == ["ops@example.com"]


def test_a_step_follows_its_chains_rule(postbox, mailing, scheduler):
    postbox.open()
    mailing().set_rules({"etl": MailRule("data@example.com")})
    scheduler.orders.add(JobChain.of("etl", fail), id="march")
    scheduler.run_pending()
    mail = postbox.next()
    assert mail["Subject"] == "[chainsched] etl/fail failed"
    assert mail.recipients == ["data@example.com"] and "march" in mail.get_content()


def test_mailto_gets_the_output_of_crontab_lines(postbox, mailing, scheduler, tmp_path):
    postbox.open()
    mailer = mailing(rule=None)
    (tmp_path / "crontab").write_text(
        "MAILTO=a@example.com,b@example.com\n0 1 * * * echo loud\n0 1 * * * exit 0\n"
        'MAILTO=""\n0 1 * * * echo unheard\n'
    )
    scheduler.schedule_file(tmp_path / "crontab")
    for entry in scheduler.entries:
        scheduler.run_now(entry.id)
    scheduler.run_pending()
    mailer.flush()
    (mail,) = postbox.mail.queue
    assert mail.recipients == ["a@example.com", "b@example.com"]
    assert mail.get_content().split()[-1] == "loud"


def test_a_storm_becomes_one_digest_that_hides_no_other_job(postbox, mailing, run):
    postbox.open()
    mailer = mailing()
    run(fail)
    postbox.next()
    for _ in range(50):
        run(fail)
    run(fail, "rare")
    assert postbox.mail.empty()
    mailer.close()
    (digest,) = postbox.mail.queue
    assert digest["Subject"] == "[chainsched] Digest of 51: export failed 50 times, rare failed"
    assert "45 of these are only counted" in digest.get_content()
    assert "== rare failed" in digest.get_content()


def test_the_backlog_of_an_outage_is_bounded_and_all_counted(postbox, mailing, run, caplog):
    mailer = mailing()
    for number in range(120):
        run(fail, f"job-{number}")
    assert not mailer.flush()
    assert "ConnectionRefusedError" in mailer.problem
    assert caplog.text.count("mail is kept") == 1
    postbox.open()
    assert mailer.flush() and mailer.problem is None
    assert "Digest of 120: other jobs ended 20 times" in postbox.next()["Subject"]


def test_mail_is_offered_again_unaided(monkeypatch, scheduler, run):
    monkeypatch.setattr(outbox, "RETRY_DELAY", 0)
    troubles, arrived = [ConnectionError(), TimeoutError()], threading.Event()

    class Flaky:
        def send(self, message):
            if troubles:
                raise troubles.pop()
            arrived.set()

    scheduler.add_listener(Mailer(Flaky(), rule=OPS))
    run(fail)
    assert arrived.wait(20)


def test_a_server_that_hangs_delays_no_task():
    entered, release = threading.Event(), threading.Event()

    class Hanging:
        def send(self, message):
            entered.set()
            release.wait()

    with Mailer(Hanging(), rule=OPS, digest=0) as mailer:
        with Scheduler() as scheduler:
            scheduler.add_listener(mailer)
            scheduler.launch(fail)
            assert entered.wait(20)
            assert all(scheduler.launch(fail).join(20) for _ in range(40))
        release.set()


def test_closing_logs_what_could_not_be_sent(mailing, run, caplog):
    mailer = mailing()
    run(fail)
    mailer.close()
    assert "this mail was never sent: export failed" in caplog.text


@pytest.mark.parametrize("others", [[], ["ops@example.com"]])
def test_a_refused_address_is_logged_and_not_tried_again(postbox, mailing, run, caplog, others):
    postbox.open()
    mailer = mailing(MailRule(["unknown@example.com", *others]))
    run(fail)
    assert mailer.flush()
    assert "no such mailbox" in caplog.text
    assert postbox.mail.qsize() == len(others)


def test_a_full_mailbox_costs_no_other_recipient_their_mail(postbox, mailing, run, caplog):
    postbox.open()
    mailer = mailing()
    mailer.set_rules({"first": MailRule("full@example.com")})
    run(fail)
    assert mailer.flush() and postbox.next()
    run(fail, "first")
    assert not mailer.flush()
    run(fail)
    mailer.close()
    assert [mail["Subject"] for mail in postbox.mail.queue] == ["[chainsched] export failed"]
    assert "never sent: first failed" in caplog.text


def test_a_simulation_sends_nothing_and_shows_what_it_would_have(postbox, memory_sim):
    postbox.open()
    with Mailer(MailServer("127.0.0.1", postbox.port, security="none"), rule=OPS) as mailer:
        memory_sim.scheduler.add_listener(mailer)
        memory_sim.scheduler.schedule("0-3 2 * * *", Job(fail, name="export"))
        memory_sim.advance(days=2)
    assert postbox.mail.empty()
    assert [(f"{it['Date'].datetime:%a %H:%M}", it["Subject"]) for it in mailer.simulated] == [
        ("Mon 02:00", "[chainsched] export failed"),
        ("Mon 02:05", "[chainsched] Digest of 3: export failed 3 times"),
        ("Tue 02:00", "[chainsched] export failed"),
        ("Tue 02:05", "[chainsched] Digest of 3: export failed 3 times"),
    ]


def test_waiting_mail_is_sent_at_exit(postbox):
    postbox.open()
    script = f"""
from chainsched import Scheduler
from chainsched.notify import *
scheduler = Scheduler()
scheduler.start()
server = MailServer("127.0.0.1", {postbox.port}, security="none")
mailer = Mailer(server, rule=MailRule("ops@example.com", on_success=True))
scheduler.add_listener(mailer)
scheduler.launch(dict).join()
mailer.flush()
scheduler.launch(dict).join()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert postbox.mail.qsize() == 2


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_a_trusted_server_gets_mail_over_tls(postbox, mailing, run, security):
    postbox.open(security)
    login = {"user": "cs", "password": "right-password"} if security == "starttls" else {}
    mailing(security=security, cafile=postbox.cafile, **login)
    run(fail)
    assert postbox.next()


@pytest.mark.parametrize(
    ("offered", "asked", "name", "trusted", "words"),
    [
        ("starttls", "starttls", "127.0.0.1", False, "certificate verify failed"),
        ("tls", "tls", "127.0.0.1", False, "certificate verify failed"),
        ("starttls", "starttls", "smtp.example.com", True, "mismatch"),
        ("none", "starttls", None, False, "STARTTLS"),
    ],
)
def test_an_unproven_server_gets_none(postbox, mailing, run, offered, asked, name, trusted, words):
    postbox.open(offered, name)
    mailer = mailing(security=asked, cafile=postbox.cafile if trusted else None)
    run(fail)
    assert not mailer.flush()
    assert words in mailer.problem and postbox.mail.empty()


def test_a_password_is_never_shown(postbox, mailing, run, caplog):
    postbox.open("starttls")
    mailer = mailing(security="starttls", cafile=postbox.cafile, user="cs", password="wrong-secret")
    run(fail)
    mailer.close()
    assert "SMTPAuthenticationError" in caplog.text and "MailServer(" in caplog.text
    assert "wrong-secret" not in caplog.text


def test_names_and_logs_stay_text(postbox, mailing, run):
    def odd(context):
        context.log.info("größe \udcff\n.\nBcc: x@example.com")
        raise ValueError

    postbox.open()
    mailing()
    run(odd, "ü =?utf-8?q?a=0D=0ABcc:_x@example.com?=")
    mail = postbox.next()
    assert mail.recipients == ["ops@example.com"]
    assert mail["Subject"] == "[chainsched] ü = ?utf-8?q?a=0D=0ABcc:_x@example.com?= failed"
    assert "größe \\udcff" in mail.get_content()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: MailRule("a@example.com\nBcc: b@example.com"), "is no mail address"),
        (lambda: MailRule("not an address"), "is no mail address"),
        (lambda: MailServer("example.com", security="startls"), 'did you mean "starttls"'),
        (lambda: MailServer("example.com", security="none", user="u", password="p"), "clear"),
        (lambda: MailServer("example.com", user="u"), "both user and password"),
        (lambda: Mailer("smtp.example.com"), "needs a server"),
        (lambda: Mailer(MailServer("example.com"), rule="ops@example.com"), "must be a MailRule"),
    ],
)
def test_a_mistake_is_refused_at_once(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake()


def test_only_a_recipient_who_was_put_off_is_tried_again(postbox, mailing, run, caplog):
    postbox.open()
    mailer = mailing(MailRule(["full@example.com", "ops@example.com"]))
    run(fail)
    assert postbox.next().recipients == ["ops@example.com"]
    mailer.close()
    assert postbox.mail.empty() and "never sent: export failed" in caplog.text


def test_a_rude_goodbye_does_not_double_the_mail(postbox, mailing, run):
    async def refuse(*_):
        return "421 closing"

    postbox.handle_QUIT = refuse
    postbox.open()
    mailer = mailing()
    run(fail)
    assert mailer.flush() and postbox.mail.qsize() == 1


def test_a_programs_secrets_are_in_no_subject(memory_sim):
    mailer = Mailer(MailServer("mail.invalid"), rule=OPS, digest=0)
    scheduler = memory_sim.scheduler
    scheduler.add_listener(mailer)
    entry = scheduler.schedule("0 2 * * *", ProcessTask("false postgres://app:hunter2@db/x"))
    alert_if_late(scheduler, entry, by="0 6 * * *")
    memory_sim.advance(days=1)
    assert ["hunter2" in mail["Subject"] for mail in mailer.simulated] == [False, False]
