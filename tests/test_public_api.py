import re
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

import chainsched
from chainsched.tasks.job import JobRules
from chainsched.types import EntryOptions

PACKAGE = Path(chainsched.__file__).parent
NAMES = re.findall(r"import \w+ as (\w+)", (PACKAGE / "__init__.pyi").read_text())
DOCS = Path(__file__).parent.parent / "docs"
MODULES = "config django notify operations remote standard support telemetry testing web"
HANDED = "Audit Batch History Order Orders TaskContext TaskExecutor testing.Simulation"


def test_programs_and_type_checkers_see_the_same_names():
    assert sorted(NAMES) == sorted([*chainsched.__all__, "MySQLStore", "PostgresStore"])
    assert all(getattr(chainsched, name).__name__ == name for name in NAMES)


@pytest.fixture(scope="module")
def reference():
    """The full name of each thing that the reference's pages ask for, with its options."""
    found = {}
    for page in (DOCS / "api").glob("*.rst"):
        directives = re.findall(r"^\.\. (\w+):: ([\w.]+).*\n((?: +:.*\n)*)", page.read_text(), re.M)
        for directive, name, options in directives:
            if directive.endswith("module"):
                module = name
            else:
                found[f"{module}.{name}".removeprefix("chainsched.")] = options
    return found


def test_no_public_name_is_missing_from_the_reference(reference):
    names = [*NAMES, "notify.metrics.Metrics"]
    for module in MODULES.split():
        names += [f"{module}.{name}" for name in import_module(f"chainsched.{module}").__all__]
    types = re.findall(r"^(?:class )?([A-Z]\w+)", (PACKAGE / "types.py").read_text(), re.M)
    names += [f"types.{name}" for name in types]
    names += [f"Scheduler.{name}" for name in dir(chainsched.Scheduler()) if name[0] != "_"]
    assert [name for name in names if name not in reference] == []


@pytest.mark.parametrize("name", HANDED.split())
def test_the_reference_has_the_members_of_what_users_are_handed(reference, name):
    assert ":members:\n   :undoc-members:" in reference[name]


def test_the_typed_keywords_are_those_that_the_calls_take():
    def keywords(call):
        return {n for n, it in signature(call).parameters.items() if it.kind is it.KEYWORD_ONLY}

    assert keywords(chainsched.Job) == set(JobRules.__annotations__)
    scheduling = keywords(chainsched.Scheduler.schedule)
    assert scheduling == {"id", "connection", *EntryOptions.__annotations__}
