"""Deciding which ready work to ask the store for.

Higher priority goes first. At one priority the runs of entries go first, chains and jobs take
turns, and within each the oldest work goes first.
"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from math import inf

from attrs import define

from chainsched.engine.catalog.catalog import Catalog, demands_of, local_demands
from chainsched.engine.dispatch import limits
from chainsched.engine.dispatch.rings import Look, Rings
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.lanes import Lane, Lanes
from chainsched.engine.runtime.timers import Timers
from chainsched.model import switches
from chainsched.model.definitions import LOCAL
from chainsched.model.queues import (
    KEYED,
    LAST,
    OF_ENTRY,
    TIMED,
    Claim,
    Demands,
    Subqueue,
    position,
    rank_and_id,
)
from chainsched.stores.base import Claimed, StepLedger
from chainsched.tasks.locks import UNLIMITED, Need

MAX_ROUTES = 20_000


@define(eq=False, repr=False)
class Route:
    """How this process serves a subqueue."""

    lane: Lane | None
    """None if only others do."""
    server: Lane | None
    """The same, unless the work waits for a thread that the host lends."""
    flow: str
    """The chain or the job that it takes its turns as."""
    demands: Demands
    needs: tuple[Need, ...]
    alone: Claim | None
    """For all that it holds, when there is no other; None if it has keys or rates to mind."""


@define(eq=False, repr=False)
class Offer:
    """Subqueues that can be claimed from as one, and their first work."""

    subqueues: list[Subqueue]
    route: Route
    head: int
    needs: tuple[Need, ...]
    will_start: bool
    look: Look | None = None
    obstacle: Need | None = None
    before: int = LAST

    def claims(self, lane: object, count: int, before: int = LAST) -> list[Claim]:
        on_interrupt, before = self.route.demands.on_interrupt, min(before, self.before)
        claim = Claim(tuple(self.subqueues), lane, count, self.needs, on_interrupt, before=before)
        return [claim] if self.look is None else self.look.claims(claim)


class Planner:
    def __init__(
        self,
        catalog: Catalog,
        pulse: Pulse,
        lanes: Lanes,
        timers: Timers,
        foreign: Callable[[], Mapping[str, Demands]],
    ) -> None:
        self._catalog, self._pulse, self._lanes, self._foreign = catalog, pulse, lanes, foreign
        self._routes: dict[Subqueue, Route] = {}
        self._timers, self._wakes_at = timers, inf
        self.rings = Rings(self._wake_by)
        self._known = -1
        self._turns: dict[str, int] = {}
        self._counter = count(1)
        self.has_chosen = False
        """Whether the last claims were picked from among others."""
        self._is_partial = False
        """Whether the last claims may leave workers free that another step would find work for."""
        self.is_guessing = False
        """Whether they rest on room in a rate or a key, and so may yield nothing."""

    def route(self, subqueue: Subqueue) -> Route | None:
        """Return None if no live process is known to serve it."""
        if self._known != (known := self._catalog.version + self._lanes.sweeps):
            self._routes, self._turns, self._known = {}, {}, known
        return self._routes.get(subqueue) or self._find_route(subqueue)

    def _find_route(self, subqueue: Subqueue) -> Route | None:
        (queue, traits, home), catalog = subqueue, self._catalog
        outlet, lasts = None, home is None
        if (plan := catalog.plans.get(queue)) is not None:
            outlet, demands = plan.outlet, demands_of(plan)
        elif queue.startswith(LOCAL):
            tag, demands, entry = local_demands(queue)
            if entry and catalog.plan_of_entry(entry) is None:
                return None
            outlet, lasts = catalog.outlets.get(tag) or catalog.default_outlet, lasts and not entry
        elif (published := self._foreign().get(queue)) is not None:
            demands, lasts = published, False
        else:
            return None
        lane = self._lanes.of(outlet) if outlet and home in (None, self._pulse.member) else None
        flow = queue if queue.startswith(LOCAL) else "\t".join(queue.split("\t")[:2])
        needs = demands.needs_with(traits)
        is_simple = not (traits & KEYED or any(need.per for need in needs))
        alone = Claim((subqueue,), lane, UNLIMITED, needs, demands.on_interrupt)
        server = None if lane and lane.is_manual and not traits & TIMED else lane
        route = Route(lane, server, flow, demands, needs, alone if is_simple else None)
        if lasts and len(self._routes) < MAX_ROUTES:
            self._routes[subqueue] = route
        return route

    def offers(
        self, ledger: StepLedger, now: float, has_worker: Callable[[Route], bool]
    ) -> list[Offer]:
        """Return what could start here now."""
        merged: dict[object, Offer] = {}
        marks, contested, places = ledger.marks, False, limits.Places(ledger, now)
        for subqueue, head in ledger.heads().items():
            route, traits = self.route(subqueue), subqueue[1]
            if route is None or (
                marks and switches.closed_gate(marks, subqueue[0], traits, route.demands.label)
            ):
                continue
            lane, flow, demands, needs = route.lane, route.flow, route.demands, route.needs
            will_start = lane is None or has_worker(route)
            if not needs and (lane is None or not will_start):
                continue
            look = None
            if traits & KEYED:
                if (look := self.rings.look(ledger, subqueue, demands, places)) is None:
                    continue
                head = min(key.head for key in look.open)
            key = (lane, flow, needs, demands.on_interrupt, traits & OF_ENTRY, will_start, look)
            if (offer := merged.get(key)) is None:
                merged[key] = Offer([subqueue], route, head, needs, will_start, look)
                contested = contested or bool(needs)
            else:
                offer.subqueues.append(subqueue)
                offer.head = min(offer.head, head)
        offers = list(merged.values())
        if contested:
            limits.sort_out([offer for offer in offers if offer.needs], places.holders)
            offers = [it for it in offers if it.route.lane and it.will_start and not it.obstacle]
        if places.frees_at < inf:
            self._wake_by(places.frees_at, now)
        return offers

    def _wake_by(self, moment: float, now: float) -> None:
        if moment < self._wakes_at:
            self._wakes_at = moment
            self._timers.after(moment - now, self._wake)

    def _wake(self) -> None:
        self._wakes_at = inf
        self._pulse.wake()

    def in_turn(self, offers: list[Offer]) -> list[Offer]:
        turns = self._turns
        return sorted(offers, key=lambda it: (*_level(it), turns.get(it.route.flow, 0), it.head))

    def served(self, claimed: Claimed) -> None:
        """Take note of what came of a choice."""
        for claim, _ in claimed:
            if route := self._routes.get(claim.subqueues[0]):
                self._turns[route.flow] = next(self._counter)
        if claimed and self._is_partial:
            self._pulse.wanted = True

    def claims(
        self,
        ledger: StepLedger,
        now: float,
        free: dict[object, int],
        reserved: Mapping[object, int],
    ) -> list[Claim]:
        """Add to `free` the workers of each lane, less those that are `reserved`."""
        if not self._pulse.is_serving:
            return []
        subqueues = ledger.subqueues
        self.has_chosen = len(subqueues) > 1 or bool(ledger.marks)
        if self.has_chosen:
            return self._choose(ledger, now, free, reserved)
        for subqueue in subqueues:  # there is nothing to choose from
            if (route := self.route(subqueue)) is None:
                break
            if route.alone is None:
                self.has_chosen = True
                return self._choose(ledger, now, free, reserved)
            has_room = not route.needs or limits.have_room(route.needs, ledger.holders)
            if has_room and _has_worker(free, reserved, route):
                return [route.alone]
        return []

    def _choose(
        self,
        ledger: StepLedger,
        now: float,
        free: dict[object, int],
        reserved: Mapping[object, int],
    ) -> list[Claim]:
        self._is_partial = False
        offers = self.offers(ledger, now, partial(_has_worker, free, reserved))
        self.is_guessing = any(offer.route.alone is None for offer in offers)
        if len(offers) == 1:
            [offer] = offers
            self._is_partial = offer.before != LAST
            return offer.claims(offer.route.lane, free[offer.route.lane])
        by_lane: dict[object, list[Offer]] = {}
        for offer in self.in_turn(offers):
            by_lane.setdefault(offer.route.lane, []).append(offer)
        return [
            it for lane, own in by_lane.items() for it in self._share_out(own, lane, free[lane])
        ]

    def _share_out(self, offers: list[Offer], lane: object, free: int) -> list[Claim]:
        """Only the highest priority is asked for, as nothing is known of what is behind a head."""
        rank = _level(offers[0])[0]
        lower = next((it for it, _ in map(_level, offers) if it != rank), None)
        before = LAST if lower is None else position(lower, 0)
        first = [offer for offer in offers if _level(offer)[0] == rank]
        if len(first) > 1:
            before = position(rank + 1, 0)
        claims, first = list[Claim](), first[:free]
        for is_later in (False, True):
            equals = [offer for offer in first if _level(offer)[1] is is_later]
            flows = len({offer.route.flow for offer in equals})
            if len(equals) > 1:
                share = max(free // flows, 1)
                claims += [it for offer in equals for it in offer.claims(lane, share, before)]
            claims += [it for offer in equals for it in offer.claims(lane, free, before)]
        self._is_partial |= any(claim.before != LAST for claim in claims)
        return claims


def _has_worker(free: dict[object, int], reserved: Mapping[object, int], route: Route) -> bool:
    if (lane := route.server) is None:
        return False
    if lane not in free:
        free[lane] = lane.service.free_capacity(len(lane.busy) + reserved.get(lane, 0))
    return free[lane] > 0


def _level(offer: Offer) -> tuple[int, bool]:
    return rank_and_id(offer.head)[0], not offer.subqueues[0][1] & OF_ENTRY
