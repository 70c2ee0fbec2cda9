import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from platforms import needs_symlinks
from programs import line

from chainsched import Scheduler, SchedulerListener
from chainsched.collectors import watched_file
from chainsched.collectors.crontab import CrontabError
from chainsched.collectors.file import FileTaskCollector
from chainsched.testing import simulate

START = datetime(2027, 3, 1, 0, 0, 30, tzinfo=UTC)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "jobs.crontab"
    path.write_text("@daily old\n")
    return path


def commands(collector):
    return [row.task.command for row in collector.get_tasks()]


def test_an_unchanged_file_gives_the_same_table_without_being_read(path, monkeypatch):
    monkeypatch.setattr(watched_file, "COARSEST_TICK", -1)
    collector = FileTaskCollector(path)
    table = collector.load()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", None)
        assert collector.get_tasks() is table
    os.utime(path, (0, 0))
    assert collector.get_tasks() is collector.get_tasks() is table


def test_an_edit_is_taken_once_two_polls_agree(path):
    collector = FileTaskCollector(path)
    collector.load()
    for text in ("", "@daily ne", "@daily new\n"):
        path.write_text(text)
        assert (commands(collector), collector.is_quiet) == (["old"], False)
    assert (commands(collector), collector.is_quiet) == (["new"], True)


def test_an_edit_that_leaves_the_time_stamps_alone_is_noticed(path, monkeypatch):
    monkeypatch.setattr(watched_file, "COARSEST_TICK", 600)
    collector, status = FileTaskCollector(path), path.stat()
    collector.load()
    path.write_text("@daily new\n")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", lambda self: status)
        assert [commands(collector), commands(collector)] == [["old"], ["new"]]


def test_a_file_that_is_missing_for_a_moment_is_no_error(path):
    collector = FileTaskCollector(path)
    table = collector.load()
    aside = path.rename(path.with_name("aside"))
    assert collector.get_tasks() is table
    aside.rename(path)
    assert collector.get_tasks() is collector.get_tasks() is table


def test_a_directory_or_a_missing_file_is_refused_at_once(tmp_path):
    with pytest.raises(OSError, match="Not a regular file"):
        Scheduler().schedule_file(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        Scheduler().schedule_file(tmp_path / "nowhere")


@pytest.fixture
def scheduler(path):
    scheduler = Scheduler(timezone="UTC")
    scheduler.schedule_file(path)
    return scheduler


def scheduled(scheduler):
    return sorted(entry.task.command for entry in scheduler.entries)


def test_a_file_replaced_by_rename_takes_effect_within_five_seconds(scheduler, path):
    with simulate(scheduler, start=START) as sim:
        sim.advance(seconds=10)
        path.with_name("next").write_text("@daily new\n")
        path.with_name("next").replace(path)
        sim.advance(seconds=5)
        assert scheduled(scheduler) == ["new"]


@needs_symlinks
def test_a_swapped_symbolic_link_takes_effect(path):
    link, scheduler = path.with_name("link"), Scheduler()
    link.symlink_to(path)
    scheduler.schedule_file(link)
    with simulate(scheduler, start=START) as sim:
        path.with_name("next").write_text("@daily new\n")
        link.unlink()
        link.symlink_to("next")
        sim.advance(seconds=5)
        assert scheduled(scheduler) == ["new"]


def test_a_bad_edit_or_a_vanished_file_keeps_the_table_and_is_reported_once(scheduler, path):
    errors = []

    class Errors(SchedulerListener):
        def scheduler_error(self, error):
            errors.append(type(error))

    scheduler.add_listener(Errors())
    with simulate(scheduler, start=START) as sim:
        path.write_text("0 24 * * * new\n")
        sim.advance(minutes=1)
        path.unlink()
        sim.advance(minutes=1)
        assert (scheduled(scheduler), errors) == (["old"], [CrontabError, FileNotFoundError])
        path.write_text("@daily new\n")
        sim.advance(seconds=5)
        assert scheduled(scheduler) == ["new"]


def test_lines_keep_their_state_when_a_double_comes_or_goes(scheduler, path):
    def edit(*hours):
        path.write_text("".join(f"0 {hour} * * * exit 0\n" for hour in hours))
        sim.advance(seconds=5)
        return {entry.next_run.hour: entry for entry in scheduler.entries if entry.next_run}

    with simulate(scheduler, start=START) as sim:
        paused = edit(1, 2, 3)[2].id
        scheduler.pause(paused)
        edit(4, 2, 3)
        edit(5, 4, 2)
        sim.advance(hours=6)
        assert [run.due.hour for run in sim.runs if run.outcome == "succeeded"] == [4, 5]
        assert scheduler.get(paused).paused


def test_a_crontab_runs_and_an_edit_does_not_repeat_reboot(path, tmp_path):
    text = f"HOME={tmp_path}\nA=1\n@reboot {line('show A')} >> out\n"
    text += f"A=2\n1 0 * * * {line('cat', 'show A')} >> out%in\n"
    path.write_text(text)
    scheduler = Scheduler(timezone="UTC")
    scheduler.schedule_file(path, dialect="unix")
    with simulate(scheduler, start=START) as sim:
        sim.advance(seconds=5)
        path.write_text(text + "@yearly true\n")
        sim.advance(minutes=5)
    assert (tmp_path / "out").read_text() == "1\nin\n2\n"
