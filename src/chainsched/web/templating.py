"""Templates that let runs have the interpreter, both while they are compiled and rendered."""

from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, StrictUndefined
from jinja2.compiler import CodeGenerator
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.nodes import Node

from chainsched._pacing import give_way, paced


class _Generator(CodeGenerator):
    def visit(self, node: Node, *args: Any, **kwargs: Any) -> Any:
        give_way()
        return super().visit(node, *args, **kwargs)


class _Pacing(Extension):
    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        environment.code_generator_class = _Generator

    def filter_stream(self, stream: TokenStream) -> Iterable[Token]:
        return paced(stream)


def _paced(value: object) -> object:
    """Each value that a template writes passes through here, inside macros too."""
    give_way()
    return value


OPTIONS = {
    "trim_blocks": True,
    "lstrip_blocks": True,
    "undefined": StrictUndefined,
    "finalize": _paced,
    "extensions": [_Pacing],
}
