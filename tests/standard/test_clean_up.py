import os
import re
from datetime import timedelta

import pytest
from platforms import needs_symlinks

from chainsched import JobChain, RunError
from chainsched.config.sos.standard import standard_task
from chainsched.standard import CleanUp
from chainsched.standard.pinned import Pinned

DAY = 86400
SOS = "sos.scheduler.job.JobSchedulerCleanupFiles"


@pytest.fixture
def aged(tmp_path, memory_sim):
    def make(*names, age=2 * DAY):
        for path in (tmp_path / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            os.utime(path, (memory_sim.now.timestamp() - age,) * 2)

    return make


@pytest.fixture
def left(tmp_path):
    return lambda: sorted(
        os.path.relpath(os.path.join(folder, name), tmp_path).replace(os.sep, "/")
        for folder, _, names in os.walk(tmp_path)
        for name in names
    )


def test_files_go_as_they_come_of_age_on_the_schedulers_clock(tmp_path, memory_sim, aged, left):
    aged("old.log", "old.txt", "sub.log/old.log")
    aged("new.log", age=0)
    memory_sim.scheduler.schedule("0 3 * * *", CleanUp(tmp_path, r"\.log$", older_than=DAY))
    memory_sim.advance(days=1)
    assert left() == ["new.log", "old.txt", "sub.log/old.log"]
    memory_sim.advance(days=1)
    assert left() == ["old.txt", "sub.log/old.log"]


def test_a_dry_run_names_what_would_go(tmp_path, launch, aged, left):
    aged("a.log", "sub/b.log")
    task = CleanUp(tmp_path, "log", older_than=timedelta(days=1), recursive=True, dry_run=True)
    run = launch(task)
    assert (run.result(), left()) == (2, ["a.log", "sub/b.log"])
    assert f"would remove {tmp_path / 'sub/b.log'}" in run.log()


@needs_symlinks
def test_links_are_neither_followed_nor_removed(tmp_path, launch, aged, left):
    aged("logs/sub/a.log", "other/b.log")
    (tmp_path / "logs/c.log").symlink_to(tmp_path / "other/b.log")
    (tmp_path / "logs/linked").symlink_to(tmp_path / "other")
    assert launch(CleanUp(tmp_path / "logs", ".", older_than=0, recursive=True)).result() == 1
    assert left() == ["logs/c.log", "other/b.log"]


@needs_symlinks
@pytest.mark.parametrize("way", ["", "/sub"])
def test_a_directory_behind_a_link_is_refused(tmp_path, launch, aged, left, way):
    aged("real/a.log", "real/sub/a.log")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with pytest.raises(NotADirectoryError, match=f'if "{tmp_path}/real{way}" is meant'):
        launch(CleanUp(f"{tmp_path}/link{way}", ".", older_than=0)).result()
    assert len(left()) == 2


@needs_symlinks
@pytest.mark.parametrize(("after", "spared"), [("sub", ["moved/a.log"]), ("a.log", [])])
def test_a_link_that_is_swapped_in_meanwhile_leads_nowhere(
    tmp_path, launch, aged, left, monkeypatch, after, spared
):
    aged("logs/sub/a.log", "other/a.log")
    status = Pinned.status

    def look_and_swap(directory, name):
        found = status(directory, name)
        if name == after:
            (tmp_path / "logs/sub").rename(tmp_path / "moved")
            (tmp_path / "logs/sub").symlink_to(tmp_path / "other")
        return found

    monkeypatch.setattr(Pinned, "status", look_and_swap)
    launch(CleanUp(tmp_path / "logs", ".", older_than=0, recursive=True)).result()
    assert left() == [*spared, "other/a.log"]


def test_a_file_that_cannot_go_fails_the_run_after_the_others(
    tmp_path, launch, aged, left, monkeypatch
):
    aged("a.log", "b.log")
    remove = Pinned.remove

    def refuse_one(directory, name):  # as no mode keeps root from removing a file
        if name == "a.log":
            raise PermissionError(13, "Permission denied")
        remove(directory, name)

    monkeypatch.setattr(Pinned, "remove", refuse_one)
    run = launch(CleanUp(tmp_path, ".", older_than=0))
    with pytest.raises(OSError, match="could not clean up 1"):
        run.result()
    assert left() == ["a.log"]
    assert "a.log: Permission denied" in run.log()


def test_a_missing_directory_fails(tmp_path, launch):
    with pytest.raises(FileNotFoundError, match=re.escape(repr(str(tmp_path / "gone")))):
        launch(CleanUp(tmp_path / "gone", ".", older_than=0)).result()


def test_a_step_leaves_the_payload(tmp_path, memory_sim, aged, left):
    aged("a.log")
    chain = JobChain.of("tidy", CleanUp(tmp_path, ".", older_than=0))
    order = memory_sim.scheduler.orders.add(chain, payload={"kept": 1}).wait()
    assert (order.status, order.payload, left()) == ("succeeded", {"kept": 1}, [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"directory": ""}, "is no path"),
        ({"regex": ""}, "regex is empty"),
        ({"regex": "*.log"}, "no regular expression"),
        ({"older_than": -1}, "older_than must be 0 or more"),
        ({"recursive": "no"}, "recursive must be True or False"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        CleanUp(**{"directory": "logs", "regex": ".", "older_than": 1} | options)


def test_sos_cleans_its_own_files_of_a_day_from_the_temporary_directory(
    tmp_path, launch, aged, left, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    aged("sos1", "not-sos", age=DAY + 1)
    aged("sos2", age=DAY - 1)
    launch(standard_task(SOS, {})).result()
    assert left() == ["not-sos", "sos2"]


@pytest.mark.parametrize("age", ["01:00", "00:59:30", "3600000"])
def test_sos_pairs_directories_with_expressions(tmp_path, launch, aged, left, age):
    aged("a/x", "a/y", "b/x", "b/y", age=3700)
    aged("a/x2", age=3500)
    params = {"file_path": f"{tmp_path}/a;{tmp_path}/b", "file_spec": "x;y", "file_age": age}
    launch(standard_task(SOS, params)).result()
    assert left() == ["a/x2", "a/y", "b/x"]


def test_an_sos_runs_parameters_count_within_the_jobs_directory(tmp_path, launch, aged, left):
    aged("logs/a", "logs/sub/a", "logs/sub/b", "other/a")
    task = standard_task(SOS, {"file_path": f"{tmp_path}/logs", "file_specification": "."})
    launch(task, params={"file_path": f"{tmp_path}/logs/sub", "file_specification": "a"}).result()
    with pytest.raises(RunError, match="outside the job's own"):
        launch(task, params={"file_path": f"{tmp_path}/logs/../other"}).result()
    assert left() == ["logs/a", "logs/sub/b", "other/a"]


@pytest.mark.parametrize(
    "params",
    [
        {"file_age": "2 days"},
        {"file_specification": "*.log"},
        {"file_path": "/a;;/b"},
        {"file_path": "/a;/b;/c", "file_specification": "log;tmp"},
    ],
)
def test_a_bad_sos_parameter_is_named_with_its_value(params):
    name, value = next(iter(params.items()))
    with pytest.raises(ValueError, match=f'{name} (is )?"{re.escape(value)}"'):
        standard_task(SOS, params)


def test_other_java_classes_have_no_counterpart():
    assert standard_task("com.example.Report", {}) is None
