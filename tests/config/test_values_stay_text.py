import json
import shlex
from xml.sax.saxutils import quoteattr

import pytest
from platforms import needs_sh
from programs import ECHO

CODE = [
    "sh -c 'echo ${name}'",
    "/bin/bash -lc 'echo ${name}'",
    "bash -euo pipefail -c 'echo ${name}'",
    "bash -c -o pipefail -- 'echo ${name}'",
    "sh -c 'echo ${SCHEDULER_PARAM_NAME}'",
    "sh -c 'echo ${SCHEDULER_ORDER_ID}'",
    "sh -c 'wc ${SCHEDULER_TASK_TRIGGER_FILES}'",
    "sh -c 'echo ${ODD}'",
    "${OUR_SHELL} -c ${name}",
    "env -u A B=1 sh -c ${name}",
    "env -S 'echo ${name}'",
    "sudo -u app timeout 5 sh -c ${name}",
    "sudo -i echo ${name}",
    "su - app -c 'echo ${name}'",
    "su app '--command=echo ${name}'",
    "flock lock -c 'echo ${name}'",
    "ssh -p 22 host echo ${name}",
    "sshpass -e ssh host echo ${name}",
    "docker exec app sh -c 'echo ${name}'",
    "python3.12 -W ignore -uc 'print(${name})'",
    "python '-cprint(${name})'",
    "perl -e 1 -le 'print ${name}'",
    "node --eval ${name}",
    "awk -F , '{ print ${name} }'",
    "sed -i s/a/${name}/ file",
    "psql --quiet db -c 'select ${name}'",
    "CMD.EXE /d /C echo ${name}",
    "load.bat ${name}",
    "pwsh -NoProfile -Command echo ${name}",
]
PROGRAMS = [
    "${name}",
    "./bin/${name} now",
    "env A=1 ${name}",
    "sudo -u app nice -n 5 ${name}",
    "sh ${name}",
    "python -m ${name}",
    "find . -exec ${name} {} +",
]
TEXT = [
    """sh -c 'echo "$1"' sh ${name}""",
    "sh -c 'cd ${PLAIN} && echo ${SCHEDULER_JOB_NAME}'",
    "${ODD}/bin/tool ${name}",
    "bash run.sh -c ${name}",
    "python -u tool.py -c ${name}",
    "python -m tool -c ${name}",
    "env A=${name} tool ${name}",
    "sudo -n -u ${name} rm -i ${name}",
    "ssh -p ${name} ${name} uptime",
    "awk -v a=${name} '{ print a }' ${name}",
    "sed -e s/a/b/ ${name}",
    "psql -v a=${name} -f load.sql ${name}",
    "pwsh -File load.ps1 ${name}",
    "grep -c python ${name}",
    "./deploy env ${name}",
]


@pytest.fixture(params=["toml", "sos"])
def define(request, write, monkeypatch):
    """Writes a configuration whose job "a" runs the line."""
    for name, value in {"PLAIN": "/srv/app", "ODD": "/a; b", "OUR_SHELL": "/bin/sh"}.items():
        monkeypatch.setenv(name, value)

    def define(line, flags="-n"):
        file, *words = shlex.split(line)
        if request.param == "toml":
            command = json.dumps([file, *words])
            return write("a.toml", f'[jobs.a]\ncommand = {command}\nparams.flags = "{flags}"')
        process = f"<process file={quoteattr(file)} param={quoteattr(shlex.join(words))}/>"
        params = f'<params><param name="flags" value="{flags}"/></params>'
        return write("live/a.job.xml", f"<job>{params}{process}</job>").parent

    return define


@pytest.fixture
def launch(define, run):
    def launch(line, name):
        executor = run(define(line)).scheduler.launch("a", params={"name": name})
        executor.join()
        return executor

    return launch


@pytest.mark.parametrize("line", CODE)
def test_a_value_in_code_is_refused(define, problems, line):
    [problem] = problems(define(line))
    assert "would be run as code" in problem


@pytest.mark.parametrize("line", PROGRAMS)
def test_a_value_cannot_choose_the_program(define, problems, line):
    [problem] = problems(define(line))
    assert "would choose the program" in problem


@pytest.mark.parametrize("line", TEXT)
def test_a_value_that_stays_text_is_accepted(define, problems, line):
    assert problems(define(line)) == []


def test_the_refusal_gives_the_variable_as_its_format_writes_it(define, problems):
    path = define("sh -c 'echo ${name}'")
    escape = "\\" if path.is_dir() else ""
    assert problems(path)[0].endswith(f'"{escape}$SCHEDULER_PARAM_NAME"')


def test_a_value_arrives_as_one_argument(launch):
    name = 'a b" & echo %PATH% \\'
    assert launch(f"{shlex.join(ECHO)} ${{name}} end", name).log() == f"{name}|end\n"


@needs_sh
@pytest.mark.parametrize(
    ("line", "name", "log"),
    [
        ("""sh -c 'printf %s "$1"' sh ${name}""", "-a; echo B", "-a; echo B"),
        ("printf -- %s ${name}", "--help", "--help"),
        ("printf %s --name=${name}", "-a", "--name=-a"),
        ("printf %s ${name}", "-1.5", "-1.5"),
        ("echo ${flags} ${name}", "a; echo B", "a; echo B"),
    ],
)
def test_a_value_arrives_as_it_is(launch, line, name, log):
    assert launch(line, name).log().strip() == log


@pytest.mark.parametrize("line", ["sort ${name}", "sort ${name}.txt", "env -- sort ${name}"])
def test_a_value_does_not_become_an_option(launch, tmp_path, line):
    executor = launch(line, "-owritten")
    assert executor.status == "failed" and 'write "--" before it' in executor.log()
    assert not list(tmp_path.glob("written*"))
