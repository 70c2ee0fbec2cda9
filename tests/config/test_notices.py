from programs import process

MAIL = '[mail]\nhost = "mail.invalid"\nsender = "cron@example.com"\ndigest = 0\n'


def sent(sim):
    """Return the recipients and the subject of each mail so far."""
    [collector] = sim.scheduler.collectors
    return sorted(
        (it["To"], it["Cc"], it["Subject"].partition("] ")[2] or it["Subject"])
        for it in collector.mailer.simulated
    )


def test_a_jobs_mail_follows_its_own_rule_or_else_the_general_one(write, run):
    settings = """<settings>
      <mail_on_success>yes</mail_on_success>
      <log_mail_to>sos@example.com</log_mail_to><log_mail_cc>boss@example.com</log_mail_cc>
    </settings>"""
    write("live/told.job.xml", f"<job>{settings}{process()}</job>")
    text = f"""
scheduler.sos = "live"
{MAIL}to = "ops@example.com"
[jobs.fails]
command = "false"
[jobs.quiet]
command = "false"
mail.on_error = false
"""
    sim = run(write("a.toml", text))
    for name in ("told", "fails", "quiet"):
        sim.scheduler.launch(name).join()
    assert sent(sim) == [
        ("ops@example.com", None, "fails failed"),
        ("sos@example.com", "boss@example.com", "told succeeded"),
    ]


def test_alerts_watch_an_entry_until_they_leave_the_file(write, run):
    write("our_tasks.py", "def slow(context): context.sleep(5 * 3600)")
    text = f"""{MAIL}
[jobs.backup]
python = "our_tasks:slow"
[entries.night]
cron = "30 2 * * *"
job = "backup"
mail.to = "storage@example.com"
"""
    sim = run(write("a.toml", text + 'alert = { late_by = "0 6 * * *", slow_after = "1h" }'))
    sim.advance(hours=8)
    failed = [(run.entry, f"{run.due:%R}") for run in sim.runs if run.outcome == "failed"]
    assert failed == [("slow:night", "03:30"), ("late:night", "06:00")]
    assert {to for to, _, _ in sent(sim)} == {"storage@example.com"}
    write("a.toml", text)
    sim.advance(seconds=5)
    assert [entry.id for entry in sim.scheduler.entries] == ["night"]


def test_mail_that_could_not_be_sent_is_not_passed_over(write, problems, caplog):
    job = '[jobs.a]\nshell = "exit 0"\nmail.on_success = true\n'
    assert problems(write("a.toml", job)) == []
    assert "no mail is sent, as there is no server" in caplog.text
    [problem] = problems(write("a.toml", job + MAIL))
    assert problem.startswith("a.toml:3: jobs.a.mail: its mail has no recipient")


def test_a_weekend_does_not_hold_back_an_alert(write, run):
    task = "def backup(context):\n    if context.due.day == 5:\n        context.sleep(9 * 3600)"
    write("our_tasks.py", task)
    text = """
[holidays]
weekdays = "sat sun"
[jobs.backup]
python = "our_tasks:backup"
[entries.night]
cron = "0 23 * * *"
job = "backup"
alert = { late_by = "0 6 * * *", slow_after = "2h" }
"""
    sim = run(write("a.toml", text))
    sim.advance(days=9)
    failed = [(run.entry, f"{run.due:%a %R}") for run in sim.runs if run.outcome == "failed"]
    assert failed == [("slow:night", "Sat 01:00"), ("late:night", "Sat 06:00")]
