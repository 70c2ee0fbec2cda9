"""Mangled files give problems, and never another error. FUZZ_ROUNDS makes it longer."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest
from platforms import WINDOWS

from chainsched import config

ROOT = Path(__file__).parents[2]
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))

TOML = """
scheduler = { timezone = "UTC", store = "a.db", lease = 30, max_workers = 2, dialect = "unix" }
remote = { tcp_port = 1, bind = "::1", allowed_hosts = { "10.0.0.0" = "info" } }
mail = { host = "mail.invalid", port = 25, to = "a@example.com", digest = 5, security = "tls" }
holidays = { dates = ["2027-01-01"], weekdays = "sun", when_holiday = "next" }
params = { a = 1 }
services.s = { kind = "threads", max_workers = 1 }
[calendars.k]
at = ["09:00"]
months = [1]
ultimos = [0]
nth_weekdays = [[1, "mon"]]
periods = [{ begin = "10:00", end = "11:00", every = "5m", monthdays = [1], dates = [2027-01-02] }]
[jobs.a]
command = "true"
env = { A = "b" }
user = "root"
stdout = "out"
retry = { attempts = 2, delay = 1, backoff = 2, on = ["OSError"] }
shared_locks = { l = 2 }
limits = [{ count = 2, name = "n" }, { count = 5, per = "1s", key = "a" }]
window = "22:00-06:00"
on_exit = { "3 7..9" = [], error = { chain = "c", delay = 1, id = "x", payload = 1 } }
[jobs.b]
python = "builtins:print"
args = [1]
retry = { tiers = { 2 = "10s", 3 = "stop" } }
[chains.c]
sources = { directory = "in", regex = "x", settle = 1 }
nodes = [
    { job = "a", error_state = "z", on_exit = { 4 = "z" }, on_error = "suspend" },
    { state = "v", signal = "s", into = "k", timeout = 5, timeout_state = "z" },
    { state = "w", orders = [{ chain = "c", id = "c-{date}" }], file = "{id}.csv", settle = 1 },
    { state = "f", fork = ["a", "b"] },
    { state = "z", move_to = "out" },
]
[entries]
e = { cron = "0 9 * * *", job = "a", count = 3, start = 2027-01-01, alert = { slow_after = 5 } }
f = { rrule = "FREQ=DAILY", chain = "c", state = "a", start = 2027-01-01, end = 2030-01-01 }
g = { calendar = "k", job = "b", jitter = 1, overlap = "queue", when_holiday = "ignore" }
h = { watch = "in", job = "b", interval = 5 }
j = { every = 5, chain = "c", order_id = "c-{due}" }
i = { every = 5, job = "b", params = { a = 1 } }
[orders]
o = { chain = "c", at = 2027-01-01, priority = 1 }
"""
XML = """<spooler><config time_zone="UTC" port="1" include_path="." configuration_directory="live">
<params><param name="a" value="b"/></params>
<security><allowed_host host="10.0.0.0" level="info"/></security>
<holidays><holiday date="2027-01-01"/><include file="closed.xml"/></holidays>
<locks><lock name="l" max_non_exclusive="2"/></locks>
<process_classes><process_class name="p" max_processes="2"/></process_classes>
<schedules><schedule name="s"><period single_start="09:00" when_holiday="suppress"/></schedule>
<schedule name="t" substitute="s" valid_from="2027-01-01 00:00" valid_to="2027-02-01 00:00"/>
<schedule name="u" substitute="s" valid_from="2027-03-01 00:00"/></schedules>
<jobs><job name="a" tasks="2" timeout="5" process_class="p" ignore_signals="SIGTERM">
<process file="true" param="a b" log_file="log"/><lock.use lock="l" exclusive="no"/>
<environment><variable name="A" value="b"/></environment>
<delay_after_error error_count="2" delay="10"/>
<delay_order_after_setback setback_count="1" delay="5" is_maximum="yes"/>
<start_when_directory_changed directory="in" regex="x"/>
<run_time begin="08:00" end="24:00" repeat="60"><at at="2027-01-01 10:00"/>
<date date="2027-01-05"/><month month="may"><ultimos><day day="0"/></ultimos></month>
<monthdays><day day="1"/><weekday day="monday" which="-1"/></monthdays></run_time>
<commands on_exit_code="1 7..9"><start_job job="a" at="now+5"/><order job_chain="c" id="x"/>
</commands></job></jobs>
<job_chains><job_chain name="c" max_orders="2"><file_order_source directory="in" repeat="5"/>
<job_chain_node state="1" job="a" error_state="2" delay="1" on_error="setback"><on_return_codes>
<on_return_code return_code="1"><to_state state="2"/></on_return_code></on_return_codes>
</job_chain_node><file_order_sink state="2" move_to="out"/></job_chain></job_chains>
<commands><start_job job="a" after="5"/><add_order job_chain="c" id="o" at="2027-01-01 10:00">
<run_time schedule="s"/></add_order></commands>
</config></spooler>"""

TEXTS = ["", " ", "0", "-1", "a", "c", "s", "/", "..", "(", "${X}", "$", "'", "é", "²", "24:00"]
TEXTS += ["9" * 30, "9" * 17, "1e999", "now+", "0001-01-01", "9999-12-31 23:59", "a" * 300, "~z"]
TEXTS += ["2027-01-15 00:00+01:00", "1..0", "a{99999999999}", "yes", "99:99", "a:b", "a-b:c"]
TOML_VALUES = [f'"{text}"' for text in TEXTS] + ['"\\u0000"', "0", "-1", "1.5", "nan", "inf"]
TOML_VALUES += ["true", "[]", "[[]]", "[{}]", "{}", "{ a = [] }", "9" * 18, "0001-01-01"]
TOML_VALUES += ["10:00:00", "9999-12-31T23:59:59Z", "[1, true]", "[[1, 2, 3]]"]
NOISE = [b"", b"<", b'"', b"[", b"\0", b"\xff", b"\r", b"&a;", b"=", b"\n"]


@pytest.mark.parametrize(
    ("name", "sample", "value", "others"),
    [
        ("a.toml", TOML, r'(?<== )(?:"[^"]*"|[\d-]+|\[[^][{]*\]|\{[^{}]*\})', TOML_VALUES),
        ("a.xml", XML, r'(?<==)"[^"]*"', [f'"{text}"' for text in TEXTS]),
    ],
    ids=["toml", "xml"],
)
def test_a_mangled_file_has_only_problems(write, name, sample, value, others):
    shutil.copytree(ROOT / "examples/config/live", "live")
    write("closed.xml", "<holidays/>")
    sample = sample.replace('user = "root"', "") if WINDOWS else sample
    path, dice = write(name, sample), random.Random(7)
    assert config.check(path) == []
    for _ in range(ROUNDS):
        text = sample
        for _ in range(dice.randint(1, 3)):
            start, end = dice.choice(list(re.finditer(value, text))).span()
            text = text[:start] + dice.choice(others) + text[end:]
        data = bytearray(text.encode())
        if dice.random() < 0.15:
            at = dice.randrange(len(data))
            data[at : at + dice.randint(0, 9)] = dice.choice(NOISE)
        path.write_bytes(data)
        assert all(str(problem) for problem in config.check(path))
