import os
from datetime import datetime

import pytest

from chainsched import config
from chainsched.cli import main

FTP = 'ftp = { host = "127.0.0.1" }\n'
FETCH = 'fetch = { path = "a", to = "in" }\n'


def test_a_file_is_checked_for_fetched_sent_on_and_cleaned_up(
    sshd, ftp, password, tmp_path, source, target, simulation, monkeypatch
):
    monkeypatch.setenv("FTP_PASSWORD", password)
    source.put({"a.csv": b"1"})
    ftps, keys = ftp()(), ", ".join(f'{key} = "{it}"' for key, it in sshd.options.items())
    (tmp_path / "release {1}").mkdir()
    (tmp_path / "current").symlink_to(tmp_path / "release {1}")
    (path := tmp_path / "current/scheduler.toml").write_text(f"""
        [jobs.check]
        check_for = {{ path = "{source.path}/a.csv" }}
        sftp = {{ {keys} }}

        [jobs.fetch]
        fetch = {{ path = "{source.path}", regex = "csv", to = "in/{{date}}", remove = true }}
        sftp = {{ {keys} }}

        [jobs.send]
        send = {{ path = "in/{{date}}/a.csv", to = "{target.path}", settle = "1m" }}
        ftp.host = "127.0.0.1"
        ftp.port = {ftps.port}
        ftp.user = "partner"
        ftp.password = "${{FTP_PASSWORD}}"
        ftp.cafile = "{ftps.cafile}"

        [jobs.tidy]
        clean_up = {{ directory = "in", regex = "csv", older_than = "1w", recursive = true }}

        [chains.all]
        steps = ["check", "fetch", "send", "tidy"]
    """)
    scheduler = simulation(config.load(path), datetime(2100, 3, 1)).scheduler
    order = scheduler.orders.add("all").wait()
    assert (order.status, order.error) == ("succeeded", None)
    assert (source.files(), target.files()) == ({}, {"a.csv": b"1"})
    assert os.listdir(tmp_path / "current/in/2100-03-01") == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('clean_up = { directory = "a", regex = "." }', 'the key "older_than" is missing'),
        ('clean_up = { directory = "a", regex = "*", older_than = 1 }', "no regular expression"),
        ('clean_up = { directory = "a", regex = ".", older_than = 1, dryrun = true }', '"dry_run"'),
        (FETCH, "give one of sftp, ftp"),
        (FTP + 'fetch = { path = "a" }', 'the key "to" is missing'),
        (FTP + 'send = { path = "{day}", to = "in" }', "its only field can be the date"),
        (FTP + 'send = { path = "a", within = "b", to = "in" }', "either a path or"),
        (FETCH + 'sftp = { host = "a", user = "b" }', "needs a password or a key_file"),
        (FETCH + 'ftp = { host = "a", security = "ssl" }', "not one of"),
        (FETCH + 'ftp = { host = "ftp://a:4711@b" }', "only a name or an address"),
        (FETCH + 'ftp = { host = "a:4711@b" }', "only a name or an address"),
        (FETCH + 'ftp = { host = "a", password = 4711 }', "password: write text"),
        (FETCH + 'ftp = { host = "a", password = "${A:-4711}" }', "takes no default"),
        (FETCH + 'ftp = { host = "a", pasword = "4711" }', 'did you mean "password"'),
        (FETCH + 'sftp = { host = "a", user = "b", key_password = 4711 }', "write text"),
    ],
    ids=range(15),
)
def test_a_mistake_is_named_once_and_with_no_password(tmp_path, monkeypatch, capsys, text, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.toml").write_text(f"[jobs.a]\n{text}")
    [problem] = config.check("a.toml")
    assert main(["check", "a.toml"]) != 0
    output = "".join(capsys.readouterr()).replace(str(tmp_path), "")
    assert words in problem.message
    assert words in output
    assert "4711" not in output
