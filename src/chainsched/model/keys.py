"""The values by which limits count work apart."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from chainsched._values import near_miss, value_text
from chainsched.model.definitions import Definitions, Plan
from chainsched.model.queues import KEY, KEY_SIZE
from chainsched.model.records import OrderWork, Work


def values_of(catalog: Definitions, work: Work, plan: Plan) -> list[str]:
    """Return the work's value for each of its job's keys, or raise ValueError."""
    job, load = plan.job, catalog.store.load
    assert job is not None
    args, kwargs = load(work.arguments) if work.arguments else (plan.args, plan.kwargs)
    given: dict[str, Any] = {**dict(zip(job.call.names, args, strict=False)), **(kwargs or {})}
    if any(name not in given for name in job.key_names):
        payload = load(work.payload) if isinstance(work, OrderWork) else None
        carried = payload if isinstance(payload, Mapping) else {}
        given = {**catalog.params, **job.params, **carried, **(load(work.params) or {}), **given}
    values = []
    for name in job.key_names:
        where = f'job "{job.name}" has a limit for each "{name}"'
        if (value := given[name] if name in given else job.call.default_of(name)) is None:
            hint = near_miss(name, map(str, given.keys() - {name}))
            raise ValueError(f"{where}, and no argument, parameter or payload gives one{hint}")
        try:
            values.append(value_text(value, name))
        except ValueError as error:
            raise ValueError(f"{where}, but {error}") from None
    return values


def keys_of(catalog: Definitions, work: Work, plan: Plan | None) -> str | None:
    """Work that lacks a value has no keys, and fails when it is run."""
    if plan is None or plan.job is None or not plan.job.key_names:
        return None
    try:
        return "".join(map(_digest, values_of(catalog, work, plan)))
    except (ValueError, TypeError):
        return None


@lru_cache(maxsize=1024)
def _digest(value: str) -> str:
    """So that a value of any length fits an index, and stays data."""
    from hashlib import blake2b

    return (KEY + blake2b(value.encode(errors="surrogatepass")).hexdigest())[:KEY_SIZE]
