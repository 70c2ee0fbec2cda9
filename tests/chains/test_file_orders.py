import os
from pathlib import Path

import pytest
from platforms import WINDOWS, windows_only
from watching import Recorder

from chainsched import DirectoryChanged, FileOrderSource, FileSink, JobChain, Node


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


def watch(sim, inbox, *sinks, also=lambda context, path: None):
    read = []

    def step(context):
        path = Path(context.params["scheduler_file_path"])
        read.append(path.read_text())
        also(context, path)

    sim.scheduler.register(
        JobChain("in", [Node("read", step), *sinks], sources=[FileOrderSource(inbox)])
    )
    return read


def test_each_settled_file_is_one_order_whatever_its_name(sim, inbox):
    odd = ["it's %x% & $(y)", "ł表.csv"] if WINDOWS else ['it\'s "x"\n$(y)', "\udcff.csv"]
    names = ["a b.csv", *odd]
    for name in [*names, "upload.csv.part", ".hidden"]:
        (inbox / name).write_text("whole")
    read = watch(sim, inbox, FileSink("done", move_to=inbox.parent / "done"))
    for size in range(1, 6):
        (inbox / "growing").write_text("x" * size)
        sim.advance(1)
    sim.advance(60)
    assert read == ["whole"] * 3 + ["xxxxx"]
    assert sorted(os.listdir(inbox.parent / "done")) == sorted([*names, "growing"])


def test_a_file_that_stays_does_not_loop_but_a_new_one_is_a_new_order(sim, inbox):
    read = watch(sim, inbox, also=lambda context, path: path.write_text("edited by the step"))
    for text in ("first", "second"):
        (inbox / "a").write_text(text)
        sim.advance(60)
    assert read == ["first", "second"]


def test_a_sink_keeps_both_files_of_one_name(sim, inbox):
    watch(sim, inbox, FileSink("done", move_to=inbox.parent / "done"))
    for text in ("first", "second"):
        (inbox / "a").write_text(text)
        sim.advance(10)
    assert sorted(path.read_text() for path in (inbox.parent / "done").iterdir()) == [
        "first",
        "second",
    ]


def test_a_file_that_takes_the_name_meanwhile_is_not_removed_unread(sim, inbox):
    read = watch(
        sim, inbox, FileSink("done", remove=True), also=lambda context, _: context.sleep(30)
    )
    (inbox / "a").write_text("first")
    sim.advance(10)
    (inbox / "a.tmp").write_text("second")
    (inbox / "a.tmp").replace(inbox / "a")
    sim.advance(100)
    assert (read, os.listdir(inbox)) == (["first", "second"], [])


@pytest.mark.parametrize("way", [{"remove": True}, {"move_to": "done"}])
def test_a_sink_takes_a_read_only_file(sim, inbox, monkeypatch, way):
    monkeypatch.chdir(inbox.parent)
    read = watch(sim, inbox, FileSink("done", **way))
    (inbox / "a").write_text("text")
    (inbox / "a").chmod(0o444)
    sim.advance(10)
    assert (read, os.listdir(inbox)) == (["text"], [])


@windows_only("a file that is open cannot be moved")
def test_a_sink_waits_for_a_file_that_is_open_elsewhere(sim, inbox):
    read = watch(sim, inbox, FileSink("done", move_to=inbox.parent / "done"))
    (inbox / "a").write_text("text")
    with open(inbox / "a"):
        sim.advance(60)
    sim.advance(10)
    assert [order.status for order in sim.scheduler.orders.list()] == ["succeeded"]
    assert (read, os.listdir(inbox), os.listdir(inbox.parent / "done")) == (["text"], [], ["a"])


def test_a_missing_directory_is_reported_once_and_picked_up(sim, inbox):
    sim.scheduler.add_listener(listener := Recorder())
    read = watch(sim, inbox / "later")
    for _ in range(3):
        sim.advance(10)
    assert len(listener.errors) == 1 and not sim.scheduler.health()
    (inbox / "later").mkdir()
    (inbox / "later" / "a").write_text("here")
    sim.advance(10)
    assert read == ["here"] and sim.scheduler.health()


def test_a_branch_may_write_into_the_file_but_a_newer_one_is_not_its_own(sim, inbox):
    read = []

    def stamp(context):
        path = Path(context.params["scheduler_file_path"])
        read.append(path.read_text())
        path.write_text("stamped")
        context.sleep(30)

    nodes = [Node("inner", JobChain.of("inner", stamp)), FileSink("done", remove=True)]
    sim.scheduler.register(JobChain("in", nodes, sources=[FileOrderSource(inbox)]))
    for text in ("first", "second"):
        (inbox / "a.tmp").write_text(text)
        (inbox / "a.tmp").replace(inbox / "a")
        sim.advance(10)
    sim.advance(200)
    assert (read, os.listdir(inbox)) == (["first", "second"], [])


def test_a_file_that_an_operator_mends_is_processed_once(sim, inbox):
    def parse(context):
        return int(Path(context.params["scheduler_file_path"]).read_text())

    nodes = [Node("parse", parse, on_error="suspend"), FileSink("done", remove=True)]
    sim.scheduler.register(JobChain("in", nodes, sources=[FileOrderSource(inbox)]))
    for text in ("seven", "7"):
        (inbox / "a").write_text(text)
        sim.advance(10)
    sim.scheduler.orders.get("in", str(inbox / "a")).resume()
    sim.advance(60)
    assert [order.payload for order in sim.scheduler.orders.list()] == [7]
    assert os.listdir(inbox) == []


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def test_an_upload_that_stalls_with_its_file_open_is_waited_for(sim, inbox):
    read = watch(sim, inbox, FileSink("done", remove=True))
    with open(inbox / "a", "w") as upload:
        print("half", end="", file=upload, flush=True)
        sim.advance(10)
        upload.write(" and the rest")
    sim.advance(10)
    assert read == ["half and the rest"]


def test_a_file_that_grows_during_its_step_fails_its_order(sim, inbox, tmp_path):
    sink = FileSink("done", move_to=tmp_path / "archive")
    read = watch(sim, inbox, sink, also=lambda context, _: context.sleep(30))
    (inbox / "a").write_text("half")
    sim.advance(10)
    append(inbox / "a", " and the rest")
    sim.advance(60)
    [order] = sim.scheduler.orders.list()
    assert order.status == "failed" and "grew during the step" in order.error
    assert order.retry().wait().status == "succeeded" and read == ["half", "half and the rest"]


def test_one_that_grows_between_steps_fails_it_and_gets_a_new_order(sim, inbox):
    read = watch(sim, inbox, Node("later", lambda: None, delay=30), FileSink("done", remove=True))
    (inbox / "a").write_text("half")
    sim.advance(10)
    append(inbox / "a", " and the rest")
    sim.advance(100)
    assert [order.status for order in sim.scheduler.orders.list()] == ["succeeded", "failed"]
    assert (read, os.listdir(inbox)) == (["half", "half and the rest"], [])


def test_steps_may_append_to_the_file_if_its_source_says_so(sim, inbox):
    def stamp(context):
        append(context.params["scheduler_file_path"], " seen")

    source = FileOrderSource(inbox, steps_write=True)
    sim.scheduler.register(JobChain.of("in", stamp, stamp, sources=[source]))
    (inbox / "a").write_text("text")
    sim.advance(60)
    assert [order.status for order in sim.scheduler.orders.list()] == ["succeeded"]


@pytest.mark.parametrize("regex", [None, r"\.csv$"])
def test_a_changed_directory_waits_for_its_file_to_be_whole(sim, inbox, regex):
    sizes = []

    def measure(context):
        sizes.extend(map(os.path.getsize, context.params["changed_files"]))

    sim.scheduler.schedule(DirectoryChanged(inbox, regex), measure)
    for _ in range(10):
        append(inbox / "a.csv", "x")
        sim.advance(1)
    sim.advance(10)
    assert sizes == [10]
