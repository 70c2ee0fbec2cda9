"""Ids for a collector's rows. One that went by their order would hand state from row to row."""

import re
from collections import Counter
from zlib import crc32

from chainsched.collectors.base import Row
from chainsched.engine.catalog import declaring
from chainsched.engine.catalog.catalog import Catalog
from chainsched.model.definitions import Declaration
from chainsched.tasks.naming import bounded
from chainsched.triggers.simple import At


def assign(catalog: Catalog, source: str, rows: list[tuple[Row, Declaration]]) -> None:
    """Give each entry its id, and the ids that it may have had."""
    # Collectors of one name are numbered in the order in which they were added.
    own = re.sub(r"#\d+$", "", source) if catalog.is_durable else source
    labels = [row.id or row.key or _label(catalog, entry) for row, entry in rows]
    uses = Counter(labels)
    twins: dict[str, list[Declaration]] = {}
    by_order: Counter[str] = Counter()
    former = []
    for (row, entry), label in zip(rows, labels, strict=True):
        ids = [f"{source}:{key}" for key in row.formerly]
        ids += [id for id in row.formerly if row.id is not None or ":" in id]
        if row.id is not None:
            entry.id = row.id
        elif row.key is not None:
            entry.id = f"{own}:{row.key}"
            ids.append(f"{source}:{row.key}")
        else:
            plain, special = f"{own}:{label}", f"{own}:{_with_times(label, entry)}"
            entry.id = _among_twins(special, entry, twins) if uses[label] > 1 else plain
            by_order[text := _label(catalog, entry, as_text=True)] += 1
            number = f"#{by_order[text]}" * (by_order[text] > 1)
            ids += [plain, special, f"{source}:{text}{number}"]
        former.append([id for id in dict.fromkeys(ids) if id != entry.id])
    claims = Counter(id for ids in former for id in ids)
    taken = {entry.id for _, entry in rows}
    for (row, entry), ids in zip(rows, former, strict=True):
        entry.formerly = tuple(
            (id, claims[id] > 1 or bool(row.formerly)) for id in ids if id not in taken
        )


def _label(catalog: Catalog, entry: Declaration, *, as_text: bool = False) -> str:
    label = (
        declaring.default_text(entry, catalog)
        if as_text
        else declaring.default_label(entry, catalog)
    )
    # With its time, or it would take over the state of one that has left.
    return f"{label}@{entry.trigger.moment}" if type(entry.trigger) is At else label


def _with_times(label: str, entry: Declaration) -> str:
    options = (entry.params, entry.payload, entry.zone and str(entry.zone))
    digest = f" {crc32(ascii(options).encode()):x}" if any(options) else ""
    return bounded(f"{label} [{entry.trigger.bare.describe()}{digest}]")


def _among_twins(id: str, entry: Declaration, twins: dict[str, list[Declaration]]) -> str:
    """Rows that do the same can be numbered. Others keep the one id, for which they are refused."""
    alike = twins.setdefault(id, [])
    alike.append(entry)
    is_twin = len(alike) > 1 and declaring.is_same_call(alike[0], entry)
    return f"{id}#{len(alike)}" if is_twin else id
