import re
from inspect import signature
from pathlib import Path

import chainsched
from chainsched.tasks.job import JobRules
from chainsched.types import EntryOptions

PACKAGE = Path(chainsched.__file__).parent
NAMES = re.findall(r"import \w+ as (\w+)", (PACKAGE / "__init__.pyi").read_text())


def test_programs_and_type_checkers_see_the_same_names():
    assert sorted(NAMES) == sorted([*chainsched.__all__, "MySQLStore", "PostgresStore"])
    assert all(getattr(chainsched, name).__name__ == name for name in NAMES)


def test_the_reference_names_them_all():
    reference = (Path(__file__).parent.parent / "docs" / "reference.md").read_text()
    methods = [name for name in vars(chainsched.Scheduler) if not name.startswith("_")]
    assert [name for name in NAMES + methods if not re.search(rf"`{name}\b", reference)] == []


def test_the_typed_keywords_are_those_that_the_calls_take():
    def keywords(call):
        return {n for n, it in signature(call).parameters.items() if it.kind is it.KEYWORD_ONLY}

    assert keywords(chainsched.Job) == set(JobRules.__annotations__)
    scheduling = keywords(chainsched.Scheduler.schedule)
    assert scheduling == {"id", "connection", *EntryOptions.__annotations__}
