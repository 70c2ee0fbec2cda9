import shutil

from platforms import NO_SUCH_FILE
from watching import Recorder

from chainsched import config
from chainsched.config import files

TEXT = """
[services.few]
max_workers = 2
[jobs.a]
python = "our_tasks:work"
service = "few"
params = { seconds = 0, version = 1 }
[jobs.b]
shell = "exit 0"
retry.attempts = 2
[chains.c]
steps = ["a", "b"]
sources.directory = "."
sources.regex = "csv"
[entries.e]
cron = "0 * * * *"
job = "a"
"""
TASKS = """
def work(context):
    context.sleep(context.params["seconds"])
    return context.params["version"]
"""
JOB = '<job title="{}"><script language="shell">true</script></job>'


def test_an_edit_changes_only_what_it_touches_and_running_work_finishes(write, run):
    write("our_tasks.py", TASKS)
    sim = run(write("a.toml", TEXT))
    scheduler = sim.scheduler
    jobs, chain = scheduler.jobs, scheduler.chains["c"]
    running = scheduler.launch("a", params={"seconds": 60})
    scheduler.pause("e")
    sim.advance(seconds=1)
    write("a.toml", "# moved down\n" + TEXT.replace("version = 1", "version = 2"))
    sim.advance(seconds=5)
    assert scheduler.jobs["b"] is jobs["b"] and scheduler.chains["c"] is chain
    assert scheduler.jobs["a"].service is jobs["a"].service
    assert (running.result(), scheduler.launch("a").result()) == (1, 2)
    assert scheduler.get("e").paused


def test_a_bad_edit_is_reported_once_and_none_of_it_applies(write, run):
    write("our_tasks.py", TASKS)
    sim = run(path := write("a.toml", TEXT))
    sim.scheduler.add_listener(heard := Recorder())
    edited = TEXT.replace("version = 1", "version = 2")
    for text in (edited + "colour = 1", "scheduler.max_workers = 1\n" + edited, None):
        path.write_text(text) if text else path.unlink()
        for _ in range(3):
            sim.advance(seconds=5)
        assert sim.scheduler.launch("a").result() == 1
    unknown, restart, gone = map(str, heard.errors)
    assert "colour" in unknown and "takes a restart" in restart and NO_SUCH_FILE in gone
    path.write_text(edited)
    sim.advance(seconds=5)
    assert sim.scheduler.launch("a").result() == 2
    assert not sim.scheduler.health().problems


def test_a_hot_folder_follows_files_that_come_change_and_go(write, run, tmp_path):
    write("live/a.job.xml", JOB.format("old"))
    sim = run("live")

    def titles():
        sim.advance(seconds=5)
        return {name: job.title for name, job in sim.scheduler.jobs.items()}

    write("live/sub/b.job.xml", JOB.format("b"))
    write("live/.hidden.job.xml", "")
    assert titles() == {"a": "old", "sub/b": "b"}
    write("live/a.job.xml", JOB.format("new"))
    assert titles() == {"a": "new", "sub/b": "b"}
    shutil.rmtree(tmp_path / "live/sub")
    assert titles() == {"a": "new"}
    shutil.rmtree(tmp_path / "live")
    assert titles() == {"a": "new"}
    write("live/c.job.xml", JOB.format("c"))
    assert titles() == {"c": "c"}


def test_an_included_file_is_followed_too(write, run):
    holidays = '<holidays><include file="../closed.xml"/></holidays>'
    times = f'<run_time single_start="09:00">{holidays}</run_time>'
    write("live/a.job.xml", JOB.replace("</job>", f"{times}</job>"))
    write("closed.xml", "<holidays/>")
    sim = run("live")
    write("closed.xml", '<holidays><holiday date="2027-03-01"/></holidays>')
    sim.advance(seconds=5)
    assert sim.scheduler.get("a").next_run.day == 2


def test_a_large_folder_is_looked_at_in_turns_but_a_new_file_is_seen_at_once(write, monkeypatch):
    monkeypatch.setattr(files, "FILES_PER_LOOK", 2)
    for number in range(10):
        write(f"live/{number}.job.xml", JOB)
    [collector] = config.load("live").collectors

    def looks_until_changed():
        table = collector.get_tasks()
        return next(n for n in range(2, 20) if collector.get_tasks() is not table)

    write("live/9.job.xml", JOB.format("edited"))
    assert looks_until_changed() == 6
    write("live/new.job.xml", JOB)
    assert looks_until_changed() == 2


def test_waiting_work_outlasts_a_new_service_and_the_loss_of_its_job(write, run):
    write("our_tasks.py", TASKS)
    slow = TEXT.replace("seconds = 0", "seconds = 60").replace("max_workers = 2", "max_workers = 1")
    sim = run(write("a.toml", slow))
    runs = [sim.scheduler.launch("a") for _ in range(3)]
    order = sim.scheduler.orders.add("c")
    write("a.toml", "# nothing")
    sim.advance(minutes=10)
    assert [run.status for run in runs] == ["succeeded", "waiting", "waiting"]
    assert "parked" in sim.scheduler.health().problems[0]
    write("a.toml", TEXT)
    sim.advance(minutes=10)
    assert [it.status for it in (*runs, order.refresh())] == ["succeeded"] * 4
