import errno
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from chainsched.chains.files import move_file


class Crash(BaseException):
    pass


@pytest.fixture(params=["one file system", "two file systems", "no hard links"])
def mounts(request, monkeypatch):
    link = os.link

    def limited_link(source, target):
        if request.param == "no hard links":
            raise OSError(errno.EPERM, "no hard links here")
        if request.param == "two file systems" and Path(source).parent != Path(target).parent:
            raise OSError(errno.EXDEV, "another device")
        link(source, target)

    monkeypatch.setattr(os, "link", limited_link)
    return request.param


def drop(directory, text):
    directory.mkdir(exist_ok=True)
    (directory / "a.csv").write_text(text)
    return directory / "a.csv"


def contents(directory):
    return {file.name: file.read_text() for file in directory.iterdir()}


def test_files_of_one_name_are_all_kept(tmp_path, mounts):
    done = tmp_path / "done" / "today"
    moved = [move_file(drop(tmp_path / "in", text), done, "same key").name for text in "xxy"]
    assert moved == ["a.csv", "a.1.csv", "a.2.csv"]
    assert contents(done) == {"a.csv": "x", "a.1.csv": "x", "a.2.csv": "y"}
    assert contents(tmp_path / "in") == {}


def test_a_move_into_its_own_directory_keeps_the_file(tmp_path):
    file = drop(tmp_path, "x")
    assert move_file(file, tmp_path, "key").read_text() == "x"


def test_a_source_that_is_gone_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        move_file(tmp_path / "gone", tmp_path / "done", "key")


def test_a_full_disk_keeps_the_source_and_leaves_no_fragment(tmp_path, mounts, monkeypatch):
    def fill(reader, writer):
        writer.write(b"half")
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(shutil, "copyfileobj", fill)
    source = drop(tmp_path / "in", "whole")
    if mounts != "one file system":
        with pytest.raises(OSError, match="full"):
            move_file(source, tmp_path / "done", "key")
        assert (source.read_text(), contents(tmp_path / "done")) == ("whole", {})


def test_a_crash_at_any_point_is_made_good_by_a_repeat(tmp_path, mounts, monkeypatch):
    def crashing(function, calls, fatal):
        def call(*args):
            if next(calls) == fatal:
                raise Crash
            return function(*args)

        return call

    for fatal in count():
        source, done = drop(tmp_path / "in", "new"), tmp_path / f"done{fatal}"
        drop(done, "old")
        with monkeypatch.context() as patch:
            calls = count()
            for name in ("link", "unlink", "rename", "fsync"):
                patch.setattr(os, name, crashing(getattr(os, name), calls, fatal))
            patch.setattr(shutil, "copyfileobj", crashing(shutil.copyfileobj, calls, fatal))
            try:
                move_file(source, done, "key")
                return
            except Crash:
                pass
        assert contents(done).get("a.1.csv", "new") == "new"
        try:
            move_file(source, done, "key")
        except FileNotFoundError:
            assert not source.exists()
        found = contents(done)
        if mounts == "no hard links":
            found.pop("a.2.csv", None)
        assert found == {"a.csv": "old", "a.1.csv": "new"}
