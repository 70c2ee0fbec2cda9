"""The code in the README, the manual and the examples runs as it is written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from platforms import OWN_CONSOLE, ask_to_end, needs_sh
from watching import eventually

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def case_of(page):
    marks = [needs_sh] if page.name in ("configuration.md", "sos.md") else []
    return pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", [case_of(page) for page in PAGES if code_of(page)])
def test_a_pages_code_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page), "utf-8")
    run("page.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("first_steps", "fetch was skipped"),
        ("nightly_etl", "cleaning up 2027-03-10"),
        ("onboarding", "ada is on the pro plan"),
        pytest.param("batch/test_batch", "21 reports", marks=needs_sh),
    ],
)
def test_an_example_runs(name, words, tmp_path):
    assert words in run(ROOT / "examples" / f"{name}.py", tmp_path)


@pytest.mark.parametrize("name", ["onboarding.py", "batch/batch.toml"])
def test_an_examples_scheduling_code_is_under_30_lines(name):
    code = (ROOT / "examples" / name).read_text().partition("def test_")[0]
    assert len(re.findall(r'^ *[^\s#"]', code, re.M)) < 30


def test_the_drop_folder_example_takes_a_file(tmp_path):
    (tmp_path / "incoming").mkdir()
    (tmp_path / "incoming" / "a.csv").write_text("1\n2\n")
    command = [sys.executable, ROOT / "examples" / "drop_folder.py"]
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True, **OWN_CONSOLE}
    with subprocess.Popen(command, **options) as example:
        try:
            eventually((tmp_path / "archive" / "a.csv").exists)
        finally:
            ask_to_end(example)
        assert (example.stdout.read(), example.wait()) == ("a.csv has 2 lines\n", 0)
