"""Tells which words of a command are run, rather than read as text."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

Role = Literal["program", "code", "text", "argument"]
"""An "argument" is text for an inline script, and cannot be taken for an option on its way."""

_Roles = Iterator[tuple[int, Role]]
_Operand = Literal["program", "code", "text", "command", "line"]
"""A "command", and a "line" of code, take all the words that are left."""

_NONE = "(?!)"


class _Syntax(NamedTuple):
    """How a program that runs something else is called. Options are regular expressions."""

    operands: tuple[_Operand, ...]
    inline: str = _NONE
    """The options that bring a word of code."""
    valued: str = _NONE
    """Those whose value, the next word, is text."""
    line: str = _NONE
    """Those after which all words are code."""
    file: str = _NONE
    """Those that name a script's file."""


_SHELL = _Syntax(("program",), r"-[a-zA-Z]*c[a-zA-Z]*|--command", r"[-+]\w*[oO]|--rcfile")
_PYTHON = _Syntax(("program",), r"-[bBdEiIOPqsSuv]*c", r"-[WX]")
_RUNNERS = {
    "sh ash bash csh dash fish ksh mksh rbash tcsh yash zsh": _SHELL,
    "python pythonw pypy py": _PYTHON,
    "perl": _Syntax(("program",), r"-[\dalnpstTwW]*[eE]|-[mM]", r"-I"),
    "ruby": _Syntax(("program",), r"-[alnpw]*e|-r", r"-[CEI]"),
    "node nodejs bun": _Syntax(("program",), r"-pe|-[epr]|--(eval|print|require|import)"),
    "php": _Syntax(("program",), r"-[rBRE]", r"-[cd]"),
    "lua luajit r rscript julia osascript": _Syntax(("program",), r"-e|--eval"),
    "awk gawk mawk nawk": _Syntax(("code",), r"-[ef]|--source|--file", r"-[vF]"),
    "sed gsed": _Syntax(("code",), r"-[nErsz]*[ef]|--expression|--file"),
    "psql": _Syntax((), r"-[aAeqtxX1]*c|--command"),
    "mysql mariadb": _Syntax((), r"-[BNst]*e|--execute"),
    "sqlite": _Syntax(("text", "line"), r"-cmd"),
    "cmd": _Syntax((), line=r"(?i)/+[ckr].*"),
    "powershell pwsh": _Syntax(
        ("line",), valued=r"(?i)-(ex|ep|w)\w*", line=r"(?i)-(c|com\w*)", file=r"(?i)-f(ile)?"
    ),
    "ssh autossh": _Syntax(("text", "line"), r"-o", r"-\w?[bBcDeEFiIJlLmMOpQRSwW]"),
    "su runuser sg script": _Syntax(
        ("text", "command"), r"-[eflmpq]*c|--(session-)?command", r"-[gGsw]"
    ),
    "flock": _Syntax(("text", "command"), r"-c|--command", r"-[wE]|--timeout"),
    "env": _Syntax(("command",), r"-[iv]*S|--split-string", r"-[uC]|--unset|--chdir"),
    "sudo doas": _Syntax(
        ("command",),
        valued=r"-[EHn]*[CDghpRrTtUu]|--user|--group",
        line=r"-[EHn]*[is]\w*|--login|--shell",
    ),
    "timeout chroot taskset chrt gosu su-exec": _Syntax(("text", "command"), valued=r"-[ks]"),
    "nice ionice nohup setsid stdbuf time xargs busybox": _Syntax(
        ("command",), valued=r"-[acdeEILnoPs]"
    ),
    "watch parallel": _Syntax(("line",), valued=r"-[jn]"),
}
_SYNTAX = {name: syntax for names, syntax in _RUNNERS.items() for name in names.split()}


def roles(words: Sequence[str]) -> list[Role]:
    found = dict(_command(words, 0))
    for at, word in enumerate(words[:-1]):
        syntax = _syntax(word)
        if word in ("-exec", "-execdir"):
            found |= _command(words, at + 1)
        elif syntax and (syntax.inline, syntax.line) != (_NONE, _NONE):
            # An unknown program may run the rest of its words, as `docker exec` does.
            found |= {n: role for n, role in _walk(words, at + 1, syntax) if role == "code"}
    return [found.get(at, "text") for at in range(len(words))]


def _syntax(program: str) -> _Syntax | None:
    file = re.split(r"[/\\]", program)[-1].lower()
    if file.endswith((".bat", ".cmd")):  # Windows hands their arguments to cmd
        return _Syntax((), line=".*")
    return _SYNTAX.get(re.sub(r"(\d[\d.]{0,9}t?)?(\.exe)?$", "", file))


def _command(words: Sequence[str], at: int) -> _Roles:
    yield at, "program"
    if syntax := _syntax(words[at]):
        yield from _walk(words, at + 1, syntax)


def _walk(words: Sequence[str], start: int, syntax: _Syntax) -> _Roles:
    operands = list(syntax.operands)
    values: list[_Operand] = []  # what the options so far still wait for
    for at, word in enumerate(words[start:], start):
        kind: _Operand
        # A shell's other options may stand between its -c and the code.
        if values and not (syntax is _SHELL and word.startswith(("-", "+"))):
            kind = values.pop()
        elif re.fullmatch(syntax.line, word):
            kind = "line"
        elif word.startswith(("-", "+")):
            if inline := re.match(syntax.inline, word):
                yield at, "code"
                values += ["code"] if inline.end() == len(word) else []
                operands = [it for it in operands if it not in ("program", "code")]
            values += ["text"] if re.fullmatch(syntax.valued, word) else []
            values += ["program"] if re.fullmatch(syntax.file, word) else []
            continue
        elif not operands or (operands == ["command"] and re.match(r"\w+=", word)):
            continue
        else:
            kind = operands.pop(0)

        if kind == "command":
            yield from _command(words, at)
            return
        if kind == "line":
            yield from ((n, "code") for n in range(at, len(words)))
            return
        yield at, kind
        if kind == "program":
            return
        if kind == "code" and syntax in (_SHELL, _PYTHON):
            yield from ((n, "argument") for n in range(at + 1, len(words)))
            return
