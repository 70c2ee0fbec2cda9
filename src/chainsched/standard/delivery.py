"""Taking one file from a folder to another, so that it is whole in one of them at every moment."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256

from attrs import frozen

from chainsched import TaskContext
from chainsched.standard.connection import TransferError
from chainsched.standard.folder import Folder, Stamp


@frozen
class Delivery:
    source: Folder
    target: Folder
    name: str
    stamp: Stamp
    """The source's, when it was found to have settled."""
    context: TaskContext

    def make(self, if_exists: str, remove: bool) -> bool:
        """Return whether the file was copied."""
        log, shown = self.context.log, self.target.show(self.name)
        there = self.target.stamp(self.name)
        if there and if_exists == "skip":
            log.info("%s is there already, and is skipped", shown)
            return False
        # As after a crash between the copy and the removal.
        is_there = there is not None and there.size == self.stamp.size and self._is_same()
        if is_there:
            log.info("%s is there already, with the same content", shown)
        elif there and if_exists == "fail":
            raise FileExistsError(
                f"{shown} is there already, with other content; move it away, or set if_exists "
                'to "replace" or "skip"'
            )
        else:
            self._copy(replace=there is not None)
            log.info("copied %d bytes to %s", self.stamp.size, shown)
        if remove:
            if is_there:
                self._check_is_another_folder()
                self.target.flush(self.name)
            self._check_is_unchanged()
            self.source.remove(self.name)
            log.info("removed %s", self.source.show(self.name))
        return not is_there

    def _copy(self, *, replace: bool) -> None:
        with self._part() as part:
            with closing(self._chunks(self.source)) as chunks:
                self.target.write(part, chunks)
            self._check_is_unchanged()
            written = self.target.stamp(part)
            if written is None or written.size != self.stamp.size:
                raise TransferError(
                    f"the copy of {self.source.show(self.name)} has "
                    f"{written.size if written else 'none'} of its {self.stamp.size} bytes"
                )
            self.target.rename(part, self.name, replace=replace)

    @contextmanager
    def _part(self) -> Iterator[str]:
        """Yield a hidden name. It is the same on a retry, which so clears up after a crash."""
        work = f"{self.context.key} {self.name}".encode(errors="backslashreplace")
        part = f".{sha256(work).hexdigest()[:32]}.part"
        if self.target.stamp(part):
            self.target.remove(part)
        try:
            yield part
        except BaseException:
            with suppress(OSError):
                self.target.remove(part)
            raise

    def _chunks(self, folder: Folder) -> Generator[bytes, None, None]:
        done = 0
        with closing(folder.read(self.name)) as chunks:
            for chunk in chunks:
                self.context.checkpoint()
                if (done := done + len(chunk)) > self.stamp.size:  # it might never end
                    raise _changed(folder.show(self.name))
                yield chunk

    def _is_same(self) -> bool:
        digests = sha256(), sha256()
        for digest, folder in zip(digests, (self.source, self.target), strict=True):
            for chunk in self._chunks(folder):
                digest.update(chunk)
        return digests[0].digest() == digests[1].digest()

    def _check_is_unchanged(self) -> None:
        if self.source.stamp(self.name) != self.stamp:
            raise _changed(self.source.show(self.name))

    def _check_is_another_folder(self) -> None:
        """A server may show a directory of this host, and then the copy is the source."""
        with self._part() as probe:
            self.target.write(probe, [])
            if self.source.stamp(probe):
                raise TransferError(
                    f"{self.source.show(self.name)} and {self.target.show(self.name)} are one "
                    "file, which is kept; copy it to another directory"
                )
            self.target.remove(probe)


def _changed(shown: str) -> TransferError:
    return TransferError(f"{shown} changed during the transfer; try again once it is whole")
