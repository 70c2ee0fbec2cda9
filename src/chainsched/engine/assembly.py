"""Making the components, and handing each the few that it needs. None of them sees this module."""

from functools import partial
from typing import TYPE_CHECKING, Any, cast

from chainsched._values import once
from chainsched.clock import Clock
from chainsched.engine.catalog.catalog import Catalog
from chainsched.engine.dispatch.intake import Intake
from chainsched.engine.dispatch.launching import Launches
from chainsched.engine.dispatch.planner import Planner
from chainsched.engine.dispatch.registry import Registry
from chainsched.engine.dispatch.switches import Switches
from chainsched.engine.launcher import Launcher
from chainsched.engine.lending import Lending
from chainsched.engine.order import Order, OrderHost
from chainsched.engine.pulse import Pulse
from chainsched.engine.runtime.aside import Aside
from chainsched.engine.runtime.context import Context
from chainsched.engine.runtime.events import Events
from chainsched.engine.runtime.execution import Host
from chainsched.engine.runtime.lanes import Lanes
from chainsched.engine.runtime.runs import Runs
from chainsched.engine.runtime.timers import Timers
from chainsched.engine.runtime.waiting import Waits
from chainsched.engine.runtime.watchers import Watchers
from chainsched.engine.schedule.calendar import Calendar
from chainsched.engine.schedule.editor import EntryEditor
from chainsched.engine.sources.collectors import Collectors
from chainsched.engine.sources.directories import Directories
from chainsched.engine.sources.polling import PollerHost, Pollers
from chainsched.engine.step import Step
from chainsched.engine.transactions import InDatabase, InMemory
from chainsched.model import entries
from chainsched.model.records import OrderWork, RunRecord
from chainsched.model.transaction import Outside, Transaction
from chainsched.stores.base import Store
from chainsched.stores.memory.store import MemoryStore

if TYPE_CHECKING:
    import chainsched
    from chainsched.engine.inspect.entries import Entries
    from chainsched.engine.inspect.health import Monitor
    from chainsched.engine.inspect.load import Gauges
    from chainsched.engine.schedule.past import Past


class Engine:
    def __init__(
        self,
        scheduler: "chainsched.Scheduler",
        catalog: Catalog,
        in_memory: type[InMemory] = InMemory,
    ) -> None:
        self.scheduler, self.catalog = scheduler, catalog
        self.pulse = pulse = Pulse(catalog.clock)
        self.transactions = store = (InDatabase if catalog.is_shared else in_memory)(catalog, pulse)
        self.events = events = Events(catalog)
        self.lanes = lanes = Lanes(catalog, pulse)
        timers, watchers = Timers(catalog.lock, pulse), Watchers(catalog, pulse)

        host = Host()
        host.scheduler = scheduler
        host.catalog = catalog
        host.events = events
        host.loops = lanes.loops
        host.aside = self.aside = Aside(catalog)
        host.context, host.progressed = Context, lambda: None
        self.runs = runs = Runs(host, pulse, store, timers, watchers)
        lanes.in_use = runs.lanes_in_use
        host.waits = waits = Waits(runs, pulse, store, watchers)
        host.execute, host.stop, host.ask = runs.execute, runs.stop, runs.ask

        self.calendar = calendar = Calendar(catalog, pulse, store, events, timers)
        self.poller_host = PollerHost(catalog, pulse, store, events, timers)
        pollers = Pollers(self.poller_host)
        self._directories = directories = Directories(pollers)
        self.registry = Registry(catalog, pulse, calendar, self._on_registered)
        self.collectors = Collectors(pollers, directories, self.registry, calendar)
        self.editor = EntryEditor(
            catalog, pulse, store, calendar, events.callbacks, directories.follow_entry
        )
        self.launches = Launches(runs, pulse, store, calendar, waits)
        host.again = self.launches.again
        self.switches = Switches(runs, store)

        self.membership = member = None
        if catalog.is_shared:
            from chainsched.engine.cluster.membership import Membership

            self.membership = member = Membership(runs, pulse, store, timers, watchers, lanes)
            member.check, host.progressed = self._check, member.progressed
        planner = Planner(catalog, pulse, lanes, timers, lambda: member.foreign if member else {})
        intake = Intake(runs, pulse, lanes, planner)
        self.step = step = Step(runs, pulse, store, timers, lanes, calendar, intake, member)
        if member is None:  # with a database, a worker would be kept from its next task
            runs.advance = step.advance
        self.launcher = Launcher(
            step,
            runs,
            pulse,
            lanes,
            timers,
            watchers,
            member,
            on_start=self._on_start,
            on_stop=pollers.close,
        )
        self.lending = Lending(step, intake, runs, pulse, lanes, self.launcher)
        waits.lend = self.lending.while_waiting
        self.order_host = OrderHost(
            catalog, pulse, store, waits, self.aside, self.lending.run_order
        )
        host.snapshot = partial(Order, self.order_host)

        store.connect(
            Outside(
                wake=pulse.wake,
                look_by=pulse.look_by,
                place=calendar.place,
                consult=calendar.consult,
                postpone=calendar.postpone,
                forget=calendar.forget,
                interrupt=runs.interrupt,
                dropped=runs.dropped,
                failed=runs.failed,
                skipped=self._on_skipped,
                order_changed=self._on_order_changed,
                order_ended=watchers.notify,
                file_awaited=self.poller_host.rouse,
                report=events.report_soon,
            )
        )

    # Those that few programs need are loaded on first use.

    @once
    def past(self) -> "Past":
        from chainsched.engine.schedule.past import Past

        return Past(self.catalog, self.transactions, self.calendar)

    @once
    def entries(self) -> "Entries":
        from chainsched.engine.inspect.entries import Entries

        return Entries(self.catalog, self.pulse, self.transactions, self.calendar, self.events)

    @once
    def monitor(self) -> "Monitor":
        from chainsched.engine.inspect.health import Monitor

        return Monitor(self.runs, self.pulse, self.transactions)

    @once
    def gauges(self) -> "Gauges":
        from chainsched.engine.inspect.load import Gauges

        return Gauges(self.catalog, self.pulse, self.transactions)

    def _check(self) -> None:
        self.monitor.health()
        if self.membership is not None:  # an older member may have outlasted this one's start
            self.calendar.update_waits()
            self.calendar.take_up_holidays()

    def _on_start(self) -> None:
        self.calendar.declare_all(self.membership is not None and self.membership.has_elders)
        with self.catalog.lock:
            self._directories.follow_all()
            self.collectors.follow_all()

    def _on_registered(self) -> None:
        self._directories.follow_chains()
        if self.membership is None:  # members check at their heartbeats
            self.events.callbacks.post("parked", self._check)

    def _on_skipped(self, run: RunRecord) -> None:
        key = run.work if run.attempt else run.entry
        self.events.tell(key, "task_skipped", self.catalog.view(run))

    def _on_order_changed(self, order: OrderWork, standing: Any, event: str) -> None:
        self.events.tell(order.id, event, Order(self.order_host, order, standing))

    def successor(
        self, store: Store, clock: Clock, in_memory: type[InMemory] = InMemory
    ) -> "Engine":
        """Return an engine for the same definitions. Nothing that it does reaches this one."""
        catalog = self.catalog.copy(store, clock)
        new = Engine(self.scheduler, catalog, in_memory)
        if not store.is_shared:
            new.transactions.write(new._sow)
        if store is not self.catalog.store and not self.catalog.is_shared:
            new.transactions.write(new._carry_over, cast(MemoryStore, self.catalog.store))
        return new

    def _sow(self, tx: Transaction) -> None:
        for id, seed in self.catalog.seeds.items():
            if id not in self.catalog.entries:
                entries.declare(tx, seed, stored=True)

    def _carry_over(self, tx: Transaction, old: MemoryStore) -> None:
        """Keep the pauses and new triggers that were set in memory, as part of the definitions."""
        for key, value in old.ledger.marks.items():
            tx.ledger.note("", key, value)
        for id, entry in self.catalog.entries.items():
            before = old.ledger.entry(id)
            if before is not None and (before.paused or before.override):
                entries.take_steering(tx, entries.declare(tx, entry), before)
                tx.then(self.calendar.unsynced.discard, id)

    def after_fork(self) -> "Engine":
        """The parent's threads and locks are gone, and the work under way is its own."""
        self.launcher.forget()
        store = self.catalog.store
        if isinstance(store, MemoryStore) and (self.pulse.is_active or self.runs.running):
            store = store.emptied()
        return self.successor(store, self.catalog.clock)
