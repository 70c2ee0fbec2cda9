"""A mangled crontab is read or refused. FUZZ_ROUNDS makes it longer."""

import os
import random
from contextlib import suppress

import pytest

from chainsched import Scheduler
from chainsched.collectors.crontab import CrontabError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))

LINES = [
    b'MAILTO="ops@example.com"',
    b"CRON_TZ=Europe/Berlin",
    b"SHELL=/bin/sh",
    b"# a comment",
    b"*/5 1-3 1,L jan mon-fri root echo a%b\\%c",
    b"@daily root true",
    b'0 9 * * *|0 10 * * * "a b" c ENV:A=b DIR:/tmp IN:a OUT:b ERR:c',
]
BITS = [b"", b" ", b"\n", b"\r", b"\0", b"\xff", b"9" * 5000, "²".encode(), b"\xef\xbb\xbf"]
BITS += [bytes([byte]) for byte in b"\"'\\%=*/-,|@#:0L~"]


@pytest.mark.parametrize("dialect", [None, "unix", "system", "cron4j"])
def test_a_mangled_crontab_raises_only_its_own_error(tmp_path, dialect):
    dice, path, read = random.Random(7), tmp_path / "jobs.crontab", 0
    for _ in range(ROUNDS):
        data = bytearray(b"\n".join(dice.sample(LINES, 2)) + b"\n")
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(data))
            data[at : at + dice.choice([0, 1, 3])] = dice.choice(BITS)
        path.write_bytes(data)
        with suppress(CrontabError):
            Scheduler().schedule_file(path, dialect=dialect)
            read += 1
    assert read
