"""XML files, as elements that know their lines and the folder that their names count from."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from chainsched.config import values
from chainsched.config.blueprint import Blueprint
from chainsched.config.part import Part, hint
from chainsched.config.problems import Problem
from chainsched.config.sos.unsupported import HARMLESS, REFUSED
from chainsched.support import near_miss, seconds

MAX_INCLUDE_DEPTH = 20


class Tree(NamedTuple):
    tag: str
    attributes: dict[str, str]
    line: int
    content: list["Tree | str"]


class Origin(NamedTuple):
    path: Path
    root: Path
    """The hot folder."""
    folder: str = ""
    """Where relative names count from: "" at the root, or else such as "sales/daily"."""
    include_path: Path | None = None


class Element(Part):
    noun = "attribute"

    def __init__(self, blueprint: Blueprint, origin: Origin, tree: Tree) -> None:
        super().__init__(blueprint, str(origin.path), tree.attributes)
        self.origin = origin
        self.tag = tree.tag
        self._tree = tree
        self._tags: set[str] = set()
        self._text_is_read = False

    @property
    def label(self) -> str:
        return f"<{self.tag}>"

    def line(self, key: str | None = None) -> int:
        return self._tree.line

    def all(self, *tags: str) -> list["Element"]:
        self._tags.update(tags)
        return [self._child(tree) for tree in self._trees if tree.tag in tags]

    def one(self, *tags: str) -> "Element | None":
        found = self.all(*tags)
        for other in found[1:]:
            other.refuse(f"<{self.tag}> takes only one <{'> or <'.join(tags)}>")
        return found[0] if found else None

    def within(self, wrapper: str, *tags: str) -> list["Element"]:
        return [inner for outer in self.all(wrapper) for inner in outer.all(*tags)]

    def content(self, *tags: str) -> Iterator["Element | str"]:
        """Yield its text, and these children in their places."""
        self._tags.update(tags)
        self._text_is_read = True
        for item in self._tree.content:
            if isinstance(item, str):
                yield item
            elif item.tag in tags:
                yield self._child(item)

    def text(self) -> str:
        return "".join(map(str, self.content())).strip()

    def refuse(self, message: str) -> None:
        """Complain, and look no further into it."""
        self.complain(message)
        self.skip()

    def skip(self) -> None:
        self._asked.update(self.given)
        self._tags.update(tree.tag for tree in self._trees)
        self._text_is_read = True

    def resolve(self, reference: object) -> str:
        """Return the full name, without a leading slash, of what this refers to."""
        full = posixpath.join(self.origin.folder, values.name(reference).strip()).lstrip("/")
        if (full := posixpath.normpath(full)).split("/")[0] == "..":
            raise ValueError("it leads out of the hot folder")
        return full

    def among(self, kind: str, known: Collection[str]) -> Callable[[str], str]:
        """Return a converter for a reference to one of these."""

        def convert(reference: str) -> str:
            if (name := self.resolve(reference)) not in known:
                raise ValueError(f'there is no {kind} "{name}"{near_miss(name, known)}')
            return name

        return convert

    def path(self, value: object) -> str:
        """Return a path with its variables filled in, none of which may be missing."""
        return values.substitute(template(values.name(value)), values.variable)

    def expanded(self, value: str) -> str:
        def variable(name: str) -> str:
            if name not in os.environ:
                self.warn(f"the environment has no {name}, so it stands for nothing")
            return os.environ.get(name, "")

        return values.substitute(template(value), variable)

    def included(self) -> tuple[Origin, bytes] | None:
        """For an `<include>`, return the file's origin and content."""
        origin, key = self.origin, self.one_of("file", "live_file")
        if key == "file":
            folder = origin.include_path or origin.path.parent
            path = self.get(key, lambda file: Path(os.path.normpath(folder / self.path(file))))
        else:
            path = self.get("live_file", lambda file: origin.root / self.resolve(self.path(file)))
        if path is None:
            return None
        try:
            content = self.blueprint.files.read(path)
        except OSError as error:
            self.complain(f"cannot read {path}: {error.strerror}")
            return None
        if path.is_relative_to(origin.root):
            origin = origin._replace(folder="/".join(path.parent.relative_to(origin.root).parts))
        return origin._replace(path=path), content

    def with_includes(self, *tags: str) -> Iterator["Element"]:
        """Yield these children, and those of the files that it includes, each file once."""
        return self._gather(tags, (self.origin.path,), set())

    def _gather(
        self, tags: tuple[str, ...], trail: tuple[Path, ...], seen: set[Path]
    ) -> Iterator["Element"]:
        for child in self.all(*tags, "include"):
            if child.tag != "include":
                yield child
            elif found := child.included():
                path = found[0].path
                if path in trail or len(trail) > MAX_INCLUDE_DEPTH:
                    names = " > ".join(file.name for file in (*trail, path))
                    child.complain(
                        f"the includes loop, or go over {MAX_INCLUDE_DEPTH} deep: {names}"
                    )
                elif path not in seen and (root := parse(self.blueprint, *found, self.tag)):
                    seen.add(path)
                    yield from root._gather(tags, (*trail, path), seen)

    def finish(self) -> None:
        for key in self.given.keys() - self._asked:
            if ":" in key or key == "xmlns" or self._is_known(f"{key}=", self):
                self._asked.add(key)
        super().finish()
        for tree in self._trees:
            if tree.tag not in self._tags:
                child = self._child(tree)
                child.skip()
                if not self._is_known(tree.tag, child):
                    child.complain(f"unknown element in {self.label}{hint(tree.tag, self._tags)}")
        if not self._text_is_read and (stray := self.text()):
            self.complain(f'it takes no text, but has "{stray:.40}"')

    def _is_known(self, word: str, place: "Element") -> bool:
        """Report a word of SOS's that has no counterpart here."""
        what = word if word.endswith("=") else "it"
        if reason := REFUSED.get(word):
            place.complain(f"{what} is not supported: {reason}")
        elif word in HARMLESS.get(self.tag, ()):
            place.warn(f"{what} has no effect")
        else:
            return False
        return True

    @property
    def _trees(self) -> list[Tree]:
        return [item for item in self._tree.content if not isinstance(item, str)]

    def _child(self, tree: Tree) -> "Element":
        return Element(self.blueprint, self.origin, tree)


def template(text: str) -> str:
    """Respell SOS's `$NAME` and `\\$` for `values.substitute`."""
    return re.sub(r"\\\$(\{?)|\$([A-Za-z_]\w*)", _respelled, text) if "$" in text else text


def _respelled(match: re.Match[str]) -> str:
    return f"${{{match[2]}}}" if match[2] else "$${" if match[1] else "$"


def duration(value: str) -> float:
    if match := re.fullmatch(r"([0-9]{1,9}):([0-5][0-9])(?::([0-5][0-9]))?", value.strip()):
        return seconds(int(match[1]) * 3600 + int(match[2]) * 60 + int(match[3] or 0), "it")
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", value.strip()):
        raise ValueError("write seconds, HH:MM or HH:MM:SS")
    return seconds(float(value), "it")


def open_file(blueprint: Blueprint, origin: Origin, *tags: str) -> Element | None:
    try:
        content = blueprint.files.read(origin.path)
    except OSError as error:
        blueprint.problems.append(Problem.unreadable(origin.path, error))
        return None
    return parse(blueprint, origin, content, *tags)


def parse(blueprint: Blueprint, origin: Origin, content: bytes, *tags: str) -> Element | None:
    """Return the file's root, which must have one of these tags."""
    parser, trail = expat.ParserCreate(), [Tree("", {}, 0, [])]

    def enter(tag: str, attributes: dict[str, str]) -> None:
        trail.append(Tree(tag, attributes, parser.CurrentLineNumber, []))
        trail[-2].content.append(trail[-1])

    def refuse(*_: object) -> None:
        # Entities and external references can be declared nowhere else.
        raise ValueError("a DOCTYPE, with its entities and references, is refused; remove it")

    parser.buffer_text = True
    parser.StartElementHandler = enter
    parser.EndElementHandler = lambda _: trail.pop()
    parser.CharacterDataHandler = lambda text: trail[-1].content.append(text)
    parser.StartDoctypeDeclHandler = refuse
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        message = f"cannot be read as XML: {error}"
        blueprint.problems.append(Problem(str(origin.path), parser.CurrentLineNumber, message))
        return None
    [tree] = trail[0].content
    assert isinstance(tree, Tree)
    root = Element(blueprint, origin, tree)
    if root.tag not in tags:
        root.refuse(f"this file must hold a <{'> or a <'.join(tags)}>")
        return None
    return root
