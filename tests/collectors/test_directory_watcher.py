import os
from datetime import timedelta
from pathlib import Path

import pytest
from platforms import WINDOWS, linux_only

from chainsched.collectors.directory import DirectoryChanged, DirectoryWatcher


def settled(directory, **options):
    watcher = DirectoryWatcher(directory, settle=1, **options)
    watcher.scan(0)
    return watcher.scan(1)


def test_a_file_settles_only_once_it_has_stopped_growing(tmp_path):
    watcher, file = DirectoryWatcher(tmp_path, settle=5), tmp_path / "a.csv"
    file.write_text("1")
    assert watcher.scan(0) == {"a.csv": None}
    file.write_text("12")
    assert watcher.scan(5) == watcher.scan(9) == {"a.csv": None}
    assert not watcher.is_quiet
    assert watcher.scan(10)["a.csv"]
    assert watcher.is_quiet


def test_identity_survives_a_restart_and_chmod_but_not_a_new_file(tmp_path):
    file, other = tmp_path / "a", tmp_path / "b"
    file.write_text("one")
    first = settled(tmp_path)
    file.chmod(0o600)
    assert settled(tmp_path) == first
    other.write_text("two")
    os.utime(other, ns=(0, file.stat().st_mtime_ns))
    other.replace(file)
    assert settled(tmp_path)["a"] != first["a"]


def test_only_matching_regular_files_are_listed(tmp_path):
    (tmp_path / "a.csv").touch()
    (tmp_path / "a.txt").touch()
    (tmp_path / "folder.csv").mkdir()
    if not WINDOWS:  # where that needs a privilege
        (tmp_path / "link.csv").symlink_to("a.txt")
    assert list(DirectoryWatcher(tmp_path, r"\.csv$", settle=0).scan(0)) == ["a.csv"]


def test_temporary_names_are_ignored_unless_wanted(tmp_path):
    names = {".a.csv.X1b2", "~$a.xlsx", "a.csv~", "#a#", "a.TMP", "a.filepart", "a.crdownload"}
    for name in (*names, "apart"):
        (tmp_path / name).touch()
    assert set(settled(tmp_path)) == {"apart"}
    assert set(settled(tmp_path, ignore_temporary=False)) == {*names, "apart"}


@linux_only("other systems refuse such names")
def test_odd_names_are_only_data(tmp_path):
    names = {"a b", "'\"; rm", "two\nlines", os.fsdecode(b"caf\xe9")}
    for name in names:
        (tmp_path / name).touch()
    assert set(settled(tmp_path)) == names


def test_a_missing_directory_raises_until_it_returns(tmp_path):
    watcher = DirectoryWatcher(tmp_path / "in")
    with pytest.raises(FileNotFoundError):
        watcher.scan(0)
    (tmp_path / "in").mkdir()
    assert watcher.scan(1) == {}


def test_directory_changed_is_a_value_with_an_absolute_path():
    source = DirectoryChanged("in", r"\.csv$", interval=timedelta(seconds=2))
    assert source == DirectoryChanged(Path.cwd() / "in", r"\.csv$")
    assert source.describe() == f'when a file matching "\\.csv$" is added to {Path.cwd() / "in"}'


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"directory": ""}, "no path"),
        ({"directory": "in", "regex": "*.csv"}, "no regular expression"),
        ({"directory": "in", "regex": b"csv"}, "must be a str"),
        ({"directory": "in", "interval": 0}, "interval"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DirectoryChanged(**options)
