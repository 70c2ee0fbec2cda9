import pytest
from platforms import posix_only

JOB = '[jobs.a]\ncommand = "true"\n'


def test_each_bad_option_is_listed_even_where_the_entry_has_no_job(write, problems):
    text = f"""{JOB}timeout = 0
max_instances = 0
[entries.e]
job = "b"
cron = "never"
overlap = "skp"
misfire = "al"
"""
    lines = [int(problem.split(":")[1]) for problem in problems(write("a.toml", text))]
    assert lines == [3, 4, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('remote.allowed_hosts = { "10.1" = "all" }', "10.1"),
        ('scheduler.store = "${DATABASE:-jobs.db}"', "takes no default"),
        ('scheduler.store = "sqlite:///jobs.db"', "a store is a SQLite file"),
        ('scheduler.store = "postgresql://me:12345@db/${UNSET_NAME}"', "no UNSET_NAME"),
        ('mail = { host = "mail.invalid", password = 12345 }', "in quotes"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(write, problems, text, said):
    [problem] = problems(write("a.toml", text))
    assert said in problem and "12345" not in problem


def test_an_allowed_host_must_be_an_address_or_a_name(write, problems):
    rules = "".join(f'<allowed_host host="{it}" level="all"/>' for it in ("10.1", "a.invalid"))
    text = f"<spooler><config><security>{rules}</security></config></spooler>"
    [problem] = problems(write("a.xml", text))
    assert 'host is "10.1"' in problem


def test_a_broken_file_is_not_blamed_on_those_that_refer_to_it(write, problems):
    write("live/a.job.xml", "<job><scr")
    write("live/c.job_chain.xml", '<job_chain><job_chain_node state="1" job="a"/></job_chain>')
    [problem] = problems("live")
    assert problem.startswith("live/a.job.xml:1: cannot be read as XML")


def test_a_folder_that_is_no_hot_folder_gets_a_warning(write, problems, caplog):
    write("crontabs/backup", "@daily true")
    assert problems("crontabs") == []
    assert "it defines nothing" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        '<schedule><at at="2027-03-01 09:00Z"/></schedule>',
        '<schedule substitute="usual" valid_from="2027-03-01 09:00+01:00"/>',
    ],
)
def test_a_schedules_times_take_no_offset(write, problems, text):
    write("live/usual.schedule.xml", "<schedule/>")
    write("live/other.schedule.xml", text)
    [problem] = problems("live")
    assert "no offset" in problem


@posix_only("looking up a user's home")
def test_the_home_of_an_unknown_user_is_a_problem(write, problems):
    sink = '<file_order_sink state="a" move_to="~no-such-user/done"/>'
    write("live/c.job_chain.xml", f"<job_chain>{sink}</job_chain>")
    [problem] = problems("live")
    assert "home directory" in problem
