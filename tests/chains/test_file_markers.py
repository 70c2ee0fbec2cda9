import errno
import os
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from chainsched import FileOrderSource, FileSink, JobChain, Node, Scheduler, config
from chainsched.chains.sink import FILE_PARAM, MARKER_PARAM, SinkTask
from chainsched.testing import simulate

REMOVE = FileSink("done", remove=True)


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


def watch(scheduler, inbox, *sinks, regex=None, also=lambda context, path: None):
    read = []

    def step(context):
        path = Path(context.params[FILE_PARAM])
        read.append(path.read_text())
        also(context, path)

    source = FileOrderSource(inbox, regex, marker=".done")
    scheduler.register(JobChain("in", [Node("read", step), *sinks], sources=[source]))
    return read


def mark(path):
    """Touch the marker. Tests are quicker than a file system's clock, so its time is set."""
    marker = Path(f"{path}.done")
    later = marker.stat().st_mtime + 1 if marker.exists() else None
    marker.touch()
    os.utime(marker, later and (later, later))


def deliver(path, text):
    path.with_name("upload.tmp").write_text(text)
    path.with_name("upload.tmp").replace(path)
    mark(path)


def contents(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_a_file_counts_once_its_marker_is_there_and_the_sink_takes_both(sim, inbox):
    read = watch(sim.scheduler, inbox, REMOVE)
    for count in range(3):
        (inbox / "a.csv").write_text("whole")
        sim.advance(days=30)
        assert len(read) == count
        mark(inbox / "a.csv")
        sim.advance(10)
        assert (len(read), os.listdir(inbox)) == (count + 1, [])


def test_the_regex_is_for_the_data_file_and_the_marker_has_its_full_name(sim, inbox):
    for name in ("a.csv", "b.txt"):
        deliver(inbox / name, name)
    (inbox / "c.csv").write_text("c")
    mark(inbox / "c")
    read = watch(sim.scheduler, inbox, regex=r"\.csv$")
    sim.advance(60)
    assert read == ["a.csv"]


def test_a_marker_is_never_an_order_even_with_a_marker_of_its_own(sim, inbox):
    deliver(inbox / "a", "data")
    mark(inbox / "a.done")
    read = watch(sim.scheduler, inbox)
    sim.advance(60)
    assert read == ["data"]


def test_a_moved_marker_is_named_after_its_file(sim, inbox, tmp_path):
    watch(sim.scheduler, inbox, FileSink("done", move_to=tmp_path / "out"))
    for text in ("first", "second"):
        deliver(inbox / "a.csv", text)
        sim.advance(10)
    assert contents(tmp_path / "out") == {
        "a.csv": "first",
        "a.csv.done": "",
        "a.1.csv": "second",
        "a.1.csv.done": "",
    }


def test_a_retried_order_takes_both_on_from_where_they_were_put(sim, inbox, tmp_path):
    def parse(context):
        return int(Path(context.params[FILE_PARAM]).read_text())

    sinks = [FileSink(state, move_to=tmp_path / state) for state in ("good", "bad")]
    nodes = [Node("parse", parse, error_state="bad"), *sinks]
    sim.scheduler.register(JobChain("in", nodes, sources=FileOrderSource(inbox, marker=".done")))
    deliver(inbox / "a", "seven")
    sim.advance(10)
    (tmp_path / "bad" / "a").write_text("7")
    sim.scheduler.orders.get("in", str(inbox / "a")).retry()
    sim.advance(10)
    assert contents(tmp_path / "good") == {"a": "7", "a.done": ""}
    assert contents(tmp_path / "bad") == {}


def test_the_sink_takes_the_marker_of_a_file_that_a_step_has_removed(sim, inbox):
    read = watch(sim.scheduler, inbox, REMOVE, also=lambda _, path: path.unlink())
    deliver(inbox / "a", "data")
    sim.advance(10)
    assert (read, os.listdir(inbox)) == (["data"], [])


def test_a_file_that_takes_the_name_meanwhile_keeps_its_marker(sim, inbox):
    read = watch(sim.scheduler, inbox, REMOVE, also=lambda context, _: context.sleep(30))
    for text in ("first", "second"):
        deliver(inbox / "a", text)
        sim.advance(10)
    sim.advance(100)
    assert (read, os.listdir(inbox)) == (["first", "second"], [])


@pytest.mark.parametrize("history", ["used", "used and touched", "file removed", "alone"])
def test_a_left_over_marker_lets_no_half_written_file_through(sim, inbox, history):
    read, path = watch(sim.scheduler, inbox), inbox / "a"
    if history != "alone":
        deliver(path, "old")
        sim.advance(10)
    if history in ("alone", "used and touched"):
        mark(path)
    elif history == "file removed":
        path.unlink()
    sim.advance(10)
    path.write_text("half")
    sim.advance(60)
    deliver(path, "whole")
    sim.advance(10)
    assert read == (["whole"] if history == "alone" else ["old", "whole"])


def test_a_marker_is_still_spent_after_a_restart(open_store, inbox):
    def run(day):
        read = watch(scheduler := Scheduler(timezone="UTC"), inbox)
        with simulate(scheduler, datetime(2027, 3, day), store=open_store()) as sim:
            sim.advance(60)
        return read

    deliver(inbox / "a", "old")
    assert (run(1), run(2)) == (["old"], [])
    (inbox / "a").write_text("half")
    assert run(3) == []
    deliver(inbox / "a", "whole")
    assert run(4) == ["whole"]


class Crash(BaseException):
    pass


@pytest.mark.parametrize("way", ["remove", "link", "copy"])
@pytest.mark.parametrize("crash_at", range(4))
def test_a_sink_that_crashes_leaves_no_marker_alone_and_finishes_later(
    inbox, tmp_path, monkeypatch, way, crash_at
):
    out, calls, unlink, link = tmp_path / "out", iter(range(99)), os.unlink, os.link

    def crashing_unlink(path):
        if os.path.exists(path) and next(calls) == crash_at:
            raise Crash
        unlink(path)

    def link_within_a_directory(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "another file system")
        link(source, target)

    deliver(inbox / "a", "data")
    task = SinkTask(REMOVE if way == "remove" else FileSink("done", move_to=out))
    context = SimpleNamespace(key="k", params={FILE_PARAM: inbox / "a", MARKER_PARAM: ".done"})
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", crashing_unlink)
        patch.setattr(os, "link", link_within_a_directory if way == "copy" else link)
        try:
            task.execute(context)
        except Crash:
            assert all((it / "a").exists() for it in (inbox, out) if (it / "a.done").exists())
            task.execute(context)
    assert contents(inbox) == {}
    assert way == "remove" or contents(out) == {"a": "data", "a.done": ""}


@pytest.mark.parametrize("marker", ["", "*.done", "/done", "\0", True])
def test_a_marker_that_is_no_suffix_is_refused(marker):
    with pytest.raises((TypeError, ValueError), match=r'marker .* such as "\.done"'):
        FileOrderSource("in", marker=marker)


def test_toml_takes_a_marker(tmp_path):
    (tmp_path / "a.toml").write_text("""
    [jobs.a]
    python = "time:time"
    [chains.c]
    steps = "a"
    sources = { directory = "in", marker = ".done" }
    """)
    assert config.load(tmp_path / "a.toml").chains["c"].sources[0].marker == ".done"
