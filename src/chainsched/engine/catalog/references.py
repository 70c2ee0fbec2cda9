"""Following and checking what jobs and chains refer to."""

from collections.abc import Iterator, Mapping
from inspect import ismethod
from typing import Any

from chainsched._values import near_miss
from chainsched.chains.chain import JobChain
from chainsched.tasks.job import Job

Named = Job | JobChain
LockLimits = dict[str, tuple[int | None, str]]
"""For each shared lock: its limit, and a job that says so."""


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


def lock_limits(jobs: list[Job], known: LockLimits) -> LockLimits:
    limits: LockLimits = {}
    labels = {job.label for job in jobs}
    for job in jobs:
        for lock in job.locks:
            if lock.exclusive:
                continue
            limit, user = limits.get(lock.name) or known.get(lock.name, (0, ""))
            redefined = lock.name not in limits and user in labels
            if user and limit != lock.limit and not redefined:
                raise ValueError(
                    f'lock "{lock.name}" has the limit {lock.limit} in job "{job.label}" '
                    f'but {limit} in job "{user}"; share one Lock object'
                )
            limits[lock.name] = (lock.limit, job.label)
    return limits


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
