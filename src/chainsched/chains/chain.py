"""A job chain: checked when it is built, and resolved into places that know their ways out."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from chainsched._values import checked_name, near_miss, seconds, whole_number
from chainsched.chains import mermaid
from chainsched.chains.nodes import End, FileOrderSource, FileSink, Fork, Node, Waypoint
from chainsched.chains.sink import SinkTask
from chainsched.chains.wait import Wait
from chainsched.tasks.bound import BoundJob
from chainsched.tasks.exits import ExitTable
from chainsched.tasks.job import Job
from chainsched.tasks.locks import Need
from chainsched.tasks.task import Call

AnyNode = Node | Fork | Wait | End | FileSink


def queue_at(chain: str, state: str | None) -> str:
    """Name the queue of the orders that wait in a state; None is the chain's entrance."""
    return f"chain\t{chain}\t{state or ''}"


class Place:
    """A node with its defaults filled in."""

    __slots__ = (
        "arguments",
        "branches",
        "chain",
        "delay",
        "exits",
        "next_state",
        "node",
        "queue",
        "state",
        "suspends",
        "target",
        "way",
    )

    def __init__(self, chain: "JobChain", node: AnyNode, following: str | None) -> None:
        self.chain = chain
        self.node = node
        self.state = node.state
        self.queue = queue_at(chain.name, node.state)
        self.way = node if isinstance(node, Waypoint) else None
        self.next_state = (self.way.next_state or following) if self.way else None
        self.delay = seconds(self.way.delay, "delay") if self.way else 0.0
        self.suspends = self.way is not None and self.way.suspend
        self.exits = ExitTable(self.way.on_exit) if self.way and self.way.on_exit else None
        self.target: Job | JobChain | str | None = None
        self.branches: tuple[JobChain, ...] = ()
        self.arguments: tuple[tuple[Any, ...], dict[str, Any] | None] = ((), None)
        if isinstance(node, Node) and isinstance(bound := node.task, BoundJob):
            self.target, self.arguments = bound.job, (bound.args, bound.kwargs)
        elif isinstance(node, Node):
            self.target = _target(node.task)
        elif isinstance(node, FileSink):
            self.target = Job(SinkTask(node), name=f"{chain.name}/{node.state}")
        elif isinstance(node, Fork):
            tasks = enumerate(node.branches or (node.each,), 1)
            self.branches = tuple(self._branch(number, task) for number, task in tasks)

    def _branch(self, number: int, task: Any) -> "JobChain":
        if isinstance(task, JobChain):
            return task
        chain = JobChain.of(f"{self.chain.name}/{self.state}/{number}", task)
        chain.is_branch = True
        return chain

    def ways_out(self) -> Iterator[tuple[str, str]]:
        """Yield each declared state that follows this one, after "next", "error" and so on."""
        if self.next_state:
            yield "next", self.next_state
        if self.way and self.way.error_state:
            yield "error", self.way.error_state
        if isinstance(self.node, Wait) and self.node.timeout_state:
            yield "timeout", self.node.timeout_state
        for selector, state in self.exits.rows.items() if self.exits else ():
            yield getattr(selector, "__name__", str(selector)), state

    def outline(self) -> dict[str, str | None]:
        kind = {End: "end", FileSink: "sink", Fork: "fork", Wait: "wait"}.get(
            type(self.node), "job"
        )
        task = _name_of(self.target) if kind == "job" else None
        kind = "chain" if isinstance(self.target, JobChain) else kind
        return {"state": self.state, "kind": kind, "task": task}


class JobChain:
    """States, and the jobs that move an order from one to the next. It is not changed.

    - `max_orders` limits the orders that have been let in and have not ended.
    - `max_steps` fails an order that is caught in a loop.
    - `sources` make orders of files.

    Raise ValueError if a state is unknown or doubled, or if a node has no way to an end.
    """

    is_branch = False
    """Whether a fork made it, around one task."""

    def __init__(
        self,
        name: str,
        nodes: Iterable[AnyNode],
        *,
        title: str | None = None,
        max_orders: int | None = None,
        max_steps: int = 10_000,
        sources: Iterable[FileOrderSource] = (),
    ) -> None:
        self.name = checked_name(name, "a chain's name")
        self.title = title
        self.nodes = tuple(nodes)
        self.sources = (sources,) if isinstance(sources, FileOrderSource) else tuple(sources)
        self.max_orders = max_orders
        self.max_steps = max_steps
        self.need: Need | None = None
        self.places: dict[str, Place] = {}
        try:
            whole_number(max_steps, "max_steps")
            if max_orders is not None:
                self.need = Need(f"orders:{name}", whole_number(max_orders, "max_orders"), False)
            self._resolve()
            self._check_ways()
        except (TypeError, ValueError) as error:
            error.args = (f'chain "{name}": {error}',)
            raise
        self.first = next(iter(self.places.values()))
        self.waits = tuple(node for node in self.nodes if isinstance(node, Wait))

    @classmethod
    def of(cls, name: str, /, *tasks: Any, **options: Any) -> "JobChain":
        """A straight line of tasks. The states are their names, numbered if one comes twice."""
        seen: Counter[str] = Counter()
        nodes: list[AnyNode] = []
        for task in tasks:
            if not isinstance(task, Waypoint | End | FileSink):
                state = _name_of(task)
                seen[state] += 1
                task = Node(state if seen[state] == 1 else f"{state}_{seen[state]}", task)
            nodes.append(task)
        return cls(name, nodes, **options)

    def place(self, state: str) -> Place:
        try:
            return self.places[state]
        except KeyError:
            hint = near_miss(state, self.places)
            raise ValueError(f'chain "{self.name}" has no state "{state}"{hint}') from None

    def outline(self) -> dict[str, Any]:
        """Return the title, the nodes and the edges as JSON data, to draw the chain from."""
        places = self.places.values()
        return {
            "title": self.title,
            "nodes": [place.outline() for place in places],
            "edges": [
                {"from": place.state, "to": state, "on": on}
                for place in places
                for on, state in place.ways_out()
            ],
        }

    def to_mermaid(self) -> str:
        """Draw the chain as the text of a Mermaid flowchart."""
        return mermaid.draw(self.outline())

    def __repr__(self) -> str:
        return f"<JobChain {self.name}: {', '.join(self.places)}>"

    def _resolve(self) -> None:
        if not self.nodes:
            raise ValueError("it has no nodes")
        for node in self.nodes:
            if not isinstance(node, AnyNode):
                raise TypeError(
                    f"{node!r} is no Node, Fork, Wait, End or FileSink; "
                    "JobChain.of takes plain tasks"
                )
        following = [*(node.state for node in self.nodes[1:]), None]
        for node, next_state in zip(self.nodes, following, strict=True):
            if node.state in self.places:
                raise ValueError(f'two nodes have the state "{node.state}"')
            self.places[node.state] = Place(self, node, next_state)

    def _check_ways(self) -> None:
        comes_from: dict[str, list[str]] = {state: [] for state in self.places}
        for place in self.places.values():
            for on, state in place.ways_out():
                option = (
                    f"{on}_state" if on in ("next", "error", "timeout") else "the on_exit state"
                )
                self._check_state(f'node "{place.state}" has {option}', state)
                comes_from[state].append(place.state)
        for source in self.sources:
            if not isinstance(source, FileOrderSource):
                raise TypeError(f"sources must be FileOrderSource objects, not {source!r}")
            if source.state is not None:
                self._check_state(f"the source for {source.directory} has state", source.state)
        reaches_end = [state for state, place in self.places.items() if not place.next_state]
        for state in reaches_end:
            reaches_end += comes_from.pop(state, ())
        if comes_from:
            raise ValueError(
                f'node "{next(iter(comes_from))}" has no way to an end; let a next_state or an '
                "error_state lead to one, and loop back with Goto"
            )

    def _check_state(self, who: str, state: str) -> None:
        if state not in self.places:
            raise ValueError(f'{who} "{state}", which is no node{near_miss(state, self.places)}')


def _target(task: Any) -> Job | JobChain | str:
    if isinstance(task, JobChain | str):
        return task
    job = task if isinstance(task, Job) else Job(task)
    job.call.check((), None)
    return job


def _name_of(task: Any) -> str:
    if isinstance(task, str):
        return task
    task = task.job if isinstance(task, BoundJob) else task
    return task.name if isinstance(task, Job | JobChain) else Call(task).name
