"""The tasks that fetch files from a server, send files to it, and check for files on it."""

import os
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, get_args

from chainsched import Task, TaskContext
from chainsched.standard import options, selection
from chainsched.standard.connection import NoAnswer, TransferError
from chainsched.standard.delivery import Delivery
from chainsched.standard.folder import Folder, Stamp
from chainsched.standard.local import LocalFolder
from chainsched.standard.options import Duration, Regex, StrPath
from chainsched.standard.servers import Server
from chainsched.support import FILE_PARAM, one_of, printable, seconds

IfExists = Literal["fail", "replace", "skip"]


class _OnServer(Task):
    """A path is one file or, with a `regex`, the directory of the files that it is found in."""

    def __init__(self, server: Server, regex: Regex | None) -> None:
        if not isinstance(server, Server):  # not shown, as a URL may hold a password
            raise TypeError(
                f"server must be an SFTPServer or an FTPServer, not a {type(server).__name__}"
            )
        self.server = server
        self.regex = None if regex is None else options.checked_regex(regex)

    def execute(self, context: TaskContext) -> int | None:
        """Return a count of files. A step returns nothing, and so leaves its payload alone."""
        count = self._run(context)
        return None if context.order else count

    def _run(self, context: TaskContext) -> int:
        raise NotImplementedError

    def _split(self, path: str, split: Callable[[str], tuple[str, str]]) -> tuple[str, str]:
        return (path, "") if self.regex else split(path)

    def _find(self, folder: Folder, name: str, context: TaskContext) -> dict[str, Stamp]:
        if self.regex is None:
            return selection.named(folder, name)
        return selection.matching(folder, self.regex, context)

    def _files(self, path: str) -> str:
        return f"{self.regex.pattern} in {path}" if self.regex else path

    def __repr__(self) -> str:
        return f"<{self.task_label()}>"


class CheckFor(_OnServer):
    """Fails with FileNotFoundError unless the server has the file, or one that matches."""

    def __init__(self, server: Server, path: StrPath, regex: Regex | None = None) -> None:
        super().__init__(server, regex)
        self.path = options.remote_template(path, "path")

    def task_label(self) -> str:
        return f"check for {self._files(self.server.show(self.path))}"

    def _run(self, context: TaskContext) -> int:
        directory, name = self._split(self.path.format(date=context.date), posixpath.split)
        with self.server.folder(directory, context) as folder:
            found = self._find(folder, name, context)
        if not found:
            raise FileNotFoundError(f"no file matches {self._files(folder.show(''))}")
        for name in found:
            context.log.info("found %s", folder.show(name))
        return len(found)


class _Transfer(_OnServer):
    def __init__(
        self, server: Server, regex: Regex | None, remove: bool, if_exists: str, settle: Duration
    ) -> None:
        super().__init__(server, regex)
        self.remove = options.checked_flag(remove, "remove")
        self.if_exists = one_of(if_exists, "if_exists", get_args(IfExists))
        self.settle = seconds(settle, "settle")

    def _transfer(self, source: Folder, name: str, target: Folder, context: TaskContext) -> int:
        found = self._find(source, name, context)
        if found and self.settle:
            context.sleep(self.settle)
        count, errors = 0, []
        for done, (name, stamp) in enumerate(found.items()):
            context.checkpoint()
            context.report(done / len(found), source.show(name))
            try:
                if source.stamp(name) == stamp:
                    delivery = Delivery(source, target, name, stamp, context)
                    count += delivery.make(self.if_exists, self.remove)
                elif self.regex:
                    context.log.info("left %s, which is still changing", source.show(name))
                else:
                    raise TransferError(f"{source.show(name)} is still changing; try again later")
            except NoAnswer:
                raise
            except OSError as error:  # one bad file must not hold up the others for ever
                context.log.error("%s", error)
                errors.append(error)
        context.log.info("files copied: %d", count)
        if errors:
            raise errors[0]
        return count


class Fetch(_Transfer):
    """Copies files from the server into the directory `to`, which it makes if need be.

    With a `regex`, `path` is a directory, and the files whose names it is found in are copied. A
    file must not have changed for `settle`. `remove` removes each source that was delivered.
    `if_exists` says what becomes of a file whose name the target has already.
    """

    def __init__(
        self,
        server: Server,
        path: StrPath,
        regex: Regex | None = None,
        *,
        to: StrPath,
        remove: bool = False,
        if_exists: IfExists = "fail",
        settle: Duration = 2,
    ) -> None:
        super().__init__(server, regex, remove, if_exists, settle)
        self.path = options.remote_template(path, "path")
        self.to = options.local_template(to, "to")

    def task_label(self) -> str:
        return f"fetch {self._files(self.server.show(self.path))} to {self.to}"

    def _run(self, context: TaskContext) -> int:
        directory, name = self._split(self.path.format(date=context.date), posixpath.split)
        target = LocalFolder(self.to.format(date=context.date))
        with self.server.folder(directory, context) as source:
            target.create()
            return self._transfer(source, name, target, context)


class Send(_Transfer):
    """Copies files into the server's directory `to`.

    With `within` in place of a `path`, it sends a file order's file, which must lie in that
    directory or one of those. The other options are those of `Fetch`.
    """

    def __init__(
        self,
        server: Server,
        path: StrPath | None = None,
        regex: Regex | None = None,
        *,
        to: StrPath,
        within: StrPath | Iterable[StrPath] = (),
        remove: bool = False,
        if_exists: IfExists = "fail",
        settle: Duration = 2,
    ) -> None:
        if path is None and regex is not None:
            raise ValueError("regex needs a path, the directory in which to look")
        directories = [within] if isinstance(within, str | os.PathLike) else within
        self.within = [Path(options.checked_path(it, "within")).absolute() for it in directories]
        if (path is None) != bool(self.within):
            raise ValueError(
                "give either a path or, to send an order's file, the directory that it is within"
            )
        # An order's file has settled before it got its order.
        super().__init__(server, regex, remove, if_exists, 0 if path is None else settle)
        self.path = None if path is None else options.local_template(path, "path")
        self.to = options.remote_template(to, "to")

    def task_label(self) -> str:
        files = self._files(self.path or "the order's file")
        return f"send {files} to {self.server.show(self.to)}"

    def _run(self, context: TaskContext) -> int:
        path = self.path.format(date=context.date) if self.path else self._file_of_order(context)
        directory, name = self._split(path, os.path.split)
        with self.server.folder(self.to.format(date=context.date), context) as target:
            return self._transfer(LocalFolder(directory), name, target, context)

    def _file_of_order(self, context: TaskContext) -> str:
        if context.order is None or FILE_PARAM not in context.params:
            raise ValueError(f'with no path, it needs an order with the parameter "{FILE_PARAM}"')
        given = Path(str(context.params[FILE_PARAM]))
        directory = given.parent.resolve()
        # Or whoever may add an order could have any file sent.
        if not any(directory.is_relative_to(it.resolve()) for it in self.within):
            raise PermissionError(
                f"{printable(str(given))} is not within {' or '.join(map(str, self.within))}; "
                "if it is to be sent, add its directory to within"
            )
        return str(directory / given.name)
