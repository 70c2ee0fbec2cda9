"""The context of a task that runs in this process."""

from datetime import date
from typing import TYPE_CHECKING, Any

from chainsched.engine.runtime.execution import Execution
from chainsched.model import works
from chainsched.model.records import OrderWork
from chainsched.tasks.context import TaskContext

if TYPE_CHECKING:
    import chainsched

UNREAD: Any = object()


class Context(TaskContext):
    """Decodes the payload and the parameters only if the task asks for them."""

    executor: Execution
    own_payload = UNREAD
    _params: dict[str, Any] | None = None
    _metadata: dict[str, Any] | None = None

    def __init__(self, run: Execution) -> None:
        self.executor = run
        self._clock = run.host.catalog.clock

    @property
    def payload(self) -> Any:
        if self.own_payload is UNREAD:
            self.own_payload = self.executor.host.catalog.store.load(self.executor.payload)
        return self.own_payload

    @payload.setter
    def payload(self, value: Any) -> None:
        self.own_payload = value

    @property
    def params(self) -> dict[str, Any]:
        if self._params is None:
            self._params = params_of(self.executor)
        return self._params

    @property
    def metadata(self) -> dict[str, Any]:
        if self._metadata is None:
            self._metadata = (
                self.executor.host.catalog.store.load(self.executor.work.metadata) or {}
            )
        return self._metadata

    @property
    def order(self) -> "chainsched.Order | None":
        work = self.executor.work
        return self.executor.host.snapshot(work) if isinstance(work, OrderWork) else None

    @property
    def date(self) -> date:
        run = self.executor
        return date.fromisoformat(works.day_of(run.work, run.host.catalog.zone))

    @property
    def key(self) -> str:
        run, work = self.executor, self.executor.work
        if isinstance(work, OrderWork):
            return f"{work.name}/{work.key}/{run.state}/{work.id}.{run.moves}"
        return f"{work.entry or work.name}/{work.id}"


def params_of(run: Execution) -> dict[str, Any]:
    catalog = run.host.catalog
    store = catalog.store
    defaults = {**catalog.params, **(run.job.params if run.job else {})}
    copied = store.load(store.dump(defaults, "params")) if defaults else {}
    return {**copied, **(store.load(run.given_params) or {})}
