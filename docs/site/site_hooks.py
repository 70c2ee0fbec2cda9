"""What Sphinx needs in order to take the manual and the docstrings as they are written."""

import builtins
import inspect
import re
import sys
import typing
from contextlib import suppress
from pathlib import Path

from docutils import nodes
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.nodes import make_refnode

CHAPTERS = {
    "Start": "tutorial getting-started coming-from",
    "When things run": "patterns calendars crontabs dates",
    "What runs": "jobs processes standard-jobs chains limits waits",
    "In your code": "applications testing django telemetry",
    "Without code": "configuration sos",
    "Deploying": "stores mysql backups deployment windows access",
    "Running it": (
        "operating recovering command-line dashboard json-api notifications remote-commands"
    ),
    "Look up": "reference guarantees performance architecture ../CHANGELOG",
}

_DURABLE = "SQLiteStore | PostgresStore | MySQLStore"
_DATES = "~datetime.date | str | Iterable[~datetime.date | str] | Container[~datetime.date]"
_OURS = r"(?<![\w.])~?(?:chainsched[\w.]*\.)?"

REWORDED = {
    # Types that users cannot import, and what they stand for.
    rf"{_OURS}Store\b": f"MemoryStore | {_DURABLE}",
    rf"{_OURS}SqlStore\b": _DURABLE,
    rf"{_OURS}TriggerLike\b": "Trigger | str | timedelta | datetime",
    rf"{_OURS}HolidaySource\b": f"Holidays | {_DATES}",
    rf"{_OURS}Limits\b": "Limit | Rate | Iterable[Limit | Rate]",
    rf"{_OURS}Transport\b": "MailServer",
    r"~?chainsched\.standard\.[\w.]*\bServer\b": "SFTPServer | FTPServer",
    r": ~?[\w.]*Unpack\[[~\w.]*(DayOptions|_ScheduledOptions)\]": "",
    # Defaults, whose repr is not what one would write.
    r"\bNOTHING\b": "...",
    r"<class '(\w+)'>": r"\1",
    r"<prometheus_client[^>]*>": "REGISTRY",
    r"datetime\.timedelta\(": "timedelta(",
    # Sphinx brackets these once too often, and takes a bare `date` for one of our attributes.
    r"Callable\[\[(\.\.\.|~?[\w.]*\b[PQ])\]": r"Callable[\1",
    r"\[date\]": "[~datetime.date]",
}
"""Patterns in signatures, and what is shown in their place."""

NOT_OURS = {"AbstractEventLoop", "Executor", "Path", "timedelta", *typing.__all__}
"""Names from the standard library that a signature may have without their module."""


def _toctree(pages, caption=None):
    options = [":hidden:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["", "```{toctree}", *options, *pages, "```", ""])


def adapt_page(app, page, source):
    """Add the navigation, which on GitHub would show as code."""
    if page == "README":
        for caption, names in CHAPTERS.items():
            source[0] += _toctree([f"docs/{name}" for name in names.split()], caption)
    elif page == "docs/reference":
        source[0] += _toctree(dict.fromkeys(re.findall(r"\]\((api/[\w-]+)\.rst\)", source[0])))

    def name_folder(link):
        """A link to a file becomes a download, but a site has nothing to give for a folder."""
        target = Path(app.srcdir, page).parent.joinpath(link[2]).resolve()
        if not target.is_dir():
            return link[0]
        path = target.relative_to(app.srcdir).as_posix()
        return link[1] if path in link[1] else f"{link[1]} (`{path}`)"

    source[0] = re.sub(r"\[([^][]+)\]\(([\w./-]+)\)", name_folder, source[0])


def read_backticks(app, what, name, thing, options, lines):
    """Backticks mean code, as in Markdown. A name that is no parameter is a link, if it can be."""
    parameters = ()
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(thing).parameters

    def role(code):
        is_name = re.fullmatch(r"[A-Za-z][\w.]*(\(\))?", code[1]) and code[1] not in parameters
        is_key = name.startswith("chainsched.operations.")  # of the JSON that they return
        return rf"\ :py:obj:`{code[1]}`\ " if is_name and not is_key else rf"\ ``{code[1]}``\ "

    lines[:] = re.sub(r"`([^`]+)`", role, "\n".join(lines)).split("\n")


def reword_signature(app, what, name, thing, options, parameters, result):
    if parameters is None:
        return None
    inner = getattr(thing, "__wrapped__", None)
    if inner and thing.__name__ == f"a{inner.__name__}":
        parameters = "(...)"  # an async twin, whose text links to the method that has them
    elif inspect.isgeneratorfunction(inner):
        result = re.sub(r"^[~\w.]*Iterator", "ContextManager", result)
    elif inspect.isclass(thing):
        result = ""
    return _reworded(parameters), result and _reworded(result)


def _reworded(text):
    for pattern, words in REWORDED.items():
        text = re.sub(pattern, words, text)
    return text


def drop_overloads(app):
    """They are for type checkers. The one signature behind them has every keyword."""
    for module in ("chainsched.scheduler", "chainsched.tasks.job"):
        (analyzer := ModuleAnalyzer.for_module(module)).analyze()
        analyzer.overloads.clear()


def link_public_name(app, env, node, text):
    """Link a type by its last name. One of ours that has no entry is left to be a warning."""
    if node.get("refdomain") != "py":
        return None
    first, last = node["reftarget"].partition(".")[0], node["reftarget"].rpartition(".")[2]
    if (words := _reworded(node["reftarget"])) != node["reftarget"]:
        return nodes.inline(text=words)  # a property's type, which is no signature to autodoc
    if first == "chainsched" or (first == last and last[:1].isupper()):
        for name, entry in env.domains["py"].objects.items():
            if name.endswith(f".{last}") and entry.objtype in ("class", "exception"):
                return make_refnode(app.builder, node["refdoc"], entry.docname, entry.node_id, text)
    is_foreign = first in sys.modules or first in NOT_OURS or hasattr(builtins, first)
    is_variable, is_prose = len(last) == 1, isinstance(text, nodes.literal)
    return text if is_prose or is_variable or (is_foreign and first != "chainsched") else None


def setup(app):
    app.connect("builder-inited", drop_overloads)
    app.connect("source-read", adapt_page)
    app.connect("autodoc-process-docstring", read_backticks)
    app.connect("autodoc-process-signature", reword_signature)
    app.connect("missing-reference", link_public_name)
