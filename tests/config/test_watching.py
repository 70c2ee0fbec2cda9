import pytest

XML = """<spooler><config><jobs><job name="a">
<script language="python" task="our_tasks:changed"/>
<start_when_directory_changed directory="in" {}/>
</job></jobs></config></spooler>"""
TOML = """
jobs.a.python = "our_tasks:changed"
entries.e = { job = "a", watch = "in", regex = "csv", on_removal = true }
"""


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.xml", XML.format(""), ["a.csv", "b.txt"]),
        ("a.xml", XML.format('on_removal="no"'), []),
        ("a.xml", XML.format('regex="csv"'), []),
        ("a.xml", XML.format('regex="csv" on_removal="yes"'), ["a.csv"]),
        ("a.toml", TOML, ["a.csv"]),
    ],
    ids=range(5),
)
def test_a_removed_file_starts_a_job_that_asks_for_it(write, run, tmp_path, name, text, expected):
    write(
        "our_tasks.py",
        "seen = []\ndef changed(context): seen.extend(context.params['changed_files'])",
    )
    files = [write(f"in/{it}", "") for it in ("a.csv", "b.txt")]
    sim = run(write(name, text))
    sim.advance(seconds=5)
    for file in files:
        file.unlink()
    sim.advance(seconds=10)
    assert __import__("our_tasks").seen == [str(tmp_path / "in" / it) for it in expected]
