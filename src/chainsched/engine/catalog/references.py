"""Following and checking what jobs and chains refer to."""

from collections.abc import Iterator, Mapping
from inspect import ismethod
from typing import Any

from chainsched._values import near_miss
from chainsched.chains.chain import JobChain
from chainsched.tasks.job import Job
from chainsched.tasks.locks import Need

Named = Job | JobChain
SharedLimits = dict[str, tuple[Need, str]]
"""For each resource that jobs may share: how one of them needs it, and that job."""


def gather(
    pending: list[Any], kept: Mapping[str, Named], new: dict[str, Named], jobs: list[Job]
) -> None:
    while pending:
        item = pending.pop()
        if isinstance(item, str) or new.get(item.name) is item:
            continue
        other = new.get(item.name) or kept.get(item.name)
        if other is item:
            continue
        if other is not None and (item.name in new or not _is_version_of(item, other)):
            raise ValueError(
                f'two different things are named "{item.name}": {other!r} and {item!r}; '
                "give one of them another name"
            )
        new[item.name] = item
        parts = [item] if isinstance(item, Job) else _parts(item)
        for part in parts:
            if isinstance(part, Job):
                jobs.append(part)
                pending += follow_ups(part)
            else:
                pending.append(part)


def check_names(new: Mapping[str, Named], jobs: list[Job], named: Mapping[str, Named]) -> None:
    users = [(f'job "{job.name}" starts', follow_ups(job)) for job in jobs if job.on_exit]
    chains = [item for item in new.values() if isinstance(item, JobChain)]
    users += [(f'chain "{chain.name}" uses', list(_parts(chain))) for chain in chains]
    for user, targets in users:
        for target in targets:
            if isinstance(target, str) and target not in named:
                hint = near_miss(target, named) or "; register it first, or in the same call"
                raise ValueError(f'{user} "{target}", which is not registered{hint}')
    for chain in chains:
        _check_nesting(chain, named, ())


def shared_limits(jobs: list[Job], known: SharedLimits) -> SharedLimits:
    """Refuse jobs that disagree about a lock or a limit that they share."""
    limits: SharedLimits = {}
    labels = {job.label for job in jobs}
    for job in jobs:
        for need in job.needs:
            if need.exclusive or need.resource.startswith("instances:"):
                continue
            other, user = limits.get(need.resource) or known.get(need.resource, (need, ""))
            is_redefined = need.resource not in limits and user in labels
            if _terms(other) != _terms(need) and not is_redefined:
                kind, name = need._replace(key=None).parts
                raise ValueError(
                    f'{kind} "{name}" has the limit {_terms(need)} in job "{job.label}" but '
                    f'{_terms(other)} in job "{user}"; share one {kind.title()} object'
                )
            limits[need.resource] = (need, job.label)
    return limits


def _terms(need: Need) -> str:
    return f"{need.limit}{' for each key' * bool(need.key)}"


def _is_version_of(item: Named, other: Named) -> bool:
    """Whether `item` is meant to replace `other`, rather than sharing its name by accident."""
    if isinstance(item, Job) and isinstance(other, Job):
        if item.label == item.call.label and _are_siblings(item.task, other.task):
            return False
        return item.label == item.name or item.label == other.label
    return isinstance(item, JobChain) and isinstance(other, JobChain)


def _are_siblings(one: Any, other: Any) -> bool:
    """Whether they are one method of two objects, which no name of theirs tells apart."""
    return ismethod(one) and ismethod(other) and one.__func__ is other.__func__ and one != other


def _parts(chain: JobChain) -> Iterator[Named | str]:
    for place in chain.places.values():
        yield from place.branches
        if place.target is not None:
            yield place.target


def follow_ups(job: Job) -> list[Named | str]:
    rows = job.on_exit.rows.values() if job.on_exit else ()
    return [start.target for starts in rows for start in starts]


def _check_nesting(chain: JobChain, named: Mapping[str, Named], path: tuple[str, ...]) -> None:
    if chain.name in path:
        raise ValueError(f"chains contain each other: {' > '.join((*path, chain.name))}")
    for part in _parts(chain):
        if not isinstance(part, Job):
            inner = named.get(part if isinstance(part, str) else part.name)
            if isinstance(inner, JobChain):
                _check_nesting(inner, named, (*path, chain.name))
