"""Random chains under random operators: no order is lost, and none is in two places.

ORDER_MODEL_SEEDS=0:500 runs those seeds instead of the usual few. A failure prints its story.
"""

import os
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from itertools import count
from random import Random

import pytest
from chains.order_model import FINISHED, ModelOrder, Stage

from chainsched import (
    End,
    Fork,
    Goto,
    Job,
    JobChain,
    Lock,
    Node,
    Retry,
    SchedulerListener,
    Setback,
    Skip,
    TaskStopped,
)

SEEDS = range(*map(int, os.environ.get("ORDER_MODEL_SEEDS", "0:3").split(":")))
RARE = (96, 121, 144)  # they steer an order that waits for the one it replaced, or is held already
MORE_SEEDS = sorted({*range(SEEDS.stop, SEEDS.stop + 8 * len(SEEDS)), *RARE})
ACTIONS = 70
IDS = ("o1", "o2", "o3", "o4")
LOCKS = ({}, {}, {}, {"a": 1}, {"b": 1}, {"b": 2}, {"a": 1, "b": 2})
ENDS = {"done": None, "good": True, "bad": False}


def random_stages(rng, most):
    """Next states lead forwards and never to "bad", so that every branch can succeed."""
    states = [f"n{number}" for number in range(rng.randint(1, most))]
    anywhere = [*states, *ENDS]
    stages = {}
    for after, state in enumerate(states, 1):
        on_error = rng.choice([None, None, "suspend", "setback"])
        stages[state] = Stage(
            next_state=rng.choice([anywhere[after]] * 6 + anywhere[after:-1]),
            error_state=rng.choice([None, rng.choice(anywhere)]),
            on_key_error=rng.choice([None, None, rng.choice(anywhere)]),
            on_error=on_error,
            attempts=rng.choice([1, 1, 2, 3]),
            retry_delay=rng.choice([0, 4]),
            setbacks=rng.choice([2, 3] if on_error == "setback" else [0, 2]),
            setback_delay=rng.choice([0, 6]),
            delay=rng.choice([0, 0, 0, 5]),
            locks=rng.choice(LOCKS),
        )
    return stages | {state: Stage(ok=ok) for state, ok in ENDS.items()}


def ways_out(stage):
    return {
        "next_state": stage.next_state,
        "error_state": stage.error_state,
        "on_exit": {KeyError: stage.on_key_error} if stage.on_key_error else {},
        "on_error": stage.on_error,
        "setbacks": Retry(stage.setbacks, stage.setback_delay) if stage.setbacks else None,
        "delay": stage.delay,
    }


def locks_of(wanted):
    return [name if most == 1 else Lock.shared(name, limit=most) for name, most in wanted.items()]


def nothing():
    pass


class World(SchedulerListener):
    """Chains whose steps end at random, and the checks that hold for any chain."""

    def __init__(self, sim, seed):
        self.sim, self.scheduler, self.orders = sim, sim.scheduler, sim.scheduler.orders
        self.rng, self.numbers, self.began = Random(seed), count(1), sim.now
        self.stages, self.max_orders = {}, {}
        self.running = {}
        self.last = None
        self.calm = False
        self.faults = []
        self.scheduler.add_listener(self)
        self.scheduler.register(nothing)

    @property
    def now(self):
        return (self.sim.now - self.began).total_seconds()

    def scheduler_error(self, error):
        self.faults.append(error)

    def tell(self, *words):
        print(f"{self.now:5g}", *words)

    def build(self, name, most):
        stages = self.stages[name] = random_stages(self.rng, most)
        limit = self.max_orders[name] = self.rng.choice([None, 1, 2])
        self.tell(name, f"max_orders={limit}", *(f"\n\t{k}: {v}" for k, v in stages.items()))
        nodes = [
            self.node(name, state, stage) if stage.next_state else End(state, stage.ok)
            for state, stage in stages.items()
        ]
        return JobChain(name, nodes, max_orders=limit)

    def node(self, chain, state, stage):
        return Node(state, self.job(f"{chain}.{state}", stage), **ways_out(stage))

    def job(self, name, stage):
        def step(context):
            return self.step(context, stage.locks)

        retry = Retry(stage.attempts, stage.retry_delay)
        return Job(step, name=name, retry=retry, locks=locks_of(stage.locks))

    def step(self, context, locks):
        order, token = context.order, object()
        key = (order.chain, order.id)
        self.tell(*key, "begins", order.state)
        try:
            self.check_limits(key, locks)
            ended = self.step_begins(context, key)
        except Exception as fault:  # from a task it would only fail the order
            self.faults.append(fault)
            return None
        self.running[token] = (key, locks)
        try:
            self.take_time(context)
            how, details, result = self.random_ending(order.chain)
        except TaskStopped as stop:
            how, details, result = "stopped", {}, stop
        del self.running[token]
        self.tell(*key, how, details)
        ended(self.now, how, **details)
        if isinstance(result, BaseException):
            raise result
        return result

    def check_limits(self, key, locks):
        for name, most in locks.items():
            shares = [most, *(held[name] for _, held in self.running.values() if name in held)]
            assert len(shares) <= min(shares), f"{key} overfills lock {name}"
        if limit := self.max_orders.get(key[0]):
            busy = [other for other, _ in self.running.values() if other[0] == key[0]]
            assert len(busy) < limit, f"{key} exceeds max_orders beside {busy}"

    def take_time(self, context):
        length = self.rng.choice([0, 2, 3, 7])
        if length and self.rng.random() < 0.25:  # a wait that does not notice a stop
            self.scheduler.launch(nothing, at=self.sim.now + timedelta(seconds=length)).join()
        elif length:
            context.sleep(length)

    def new_payload(self):
        return next(self.numbers)

    def random_ending(self, chain):
        rng, payload = self.rng, self.new_payload()
        endings = [("returned", {"payload": payload}, payload)] * 5
        if not self.calm:
            delay = rng.choice([None, 4])
            endings += [
                ("returned", {}, rng.choice([None, Skip("not today")])),
                ("setback", {"delay": delay}, Setback(delay)),
                ("key error", {}, KeyError("no")),
                *[("error", {}, ValueError("no"))] * 3,
            ]
            if chain in self.stages:
                goto = {"state": rng.choice([*self.stages[chain]]), "payload": payload}
                goto["delay"] = delay or 0
                endings.append(("returned", goto, Goto(**goto)))
        return rng.choice(endings)

    def set_node(self, chain, state, mode):
        self.tell(chain, state, "is set to", mode)
        self.scheduler.set_node(chain, state, mode)
        self.stages[chain][state].mode = mode

    def switch_a_node(self):
        chain = self.rng.choice([*self.stages])
        state = self.rng.choice([state for state in self.stages[chain] if state not in ENDS])
        self.set_node(chain, state, self.rng.choice(["stop", "skip", "run", "run"]))

    def pick(self, orders):
        """Often the last one again, since it is sequences of actions that go wrong."""
        if self.last is None or self.rng.random() < 0.5:
            self.last = self.rng.choice(orders)
        return self.last

    def advance(self, seconds):
        self.sim.advance(seconds)
        if self.faults:
            raise self.faults[0]
        self.check()

    def play(self):
        for _ in range(ACTIONS):
            self.switch_a_node() if self.rng.random() < 0.08 else self.operate()
            if self.rng.random() < 0.7:
                self.advance(self.rng.choice([0, 1, 1, 2, 5, 9]))
        self.drain()
        self.check_that_nothing_is_held()

    def drain(self):
        self.calm = True
        for chain, stages in self.stages.items():
            for state, stage in stages.items():
                if stage.mode != "run":
                    self.set_node(chain, state, "run")
        for _ in range(10):
            self.advance(3600)
            left = [order for order in self.orders.list() if order.status not in FINISHED]
            if not left:
                return
            held = [order for order in left if order.status == "suspended"]
            assert held, f"stuck: {[(order, order.explain()) for order in left]}"
            for order in held:
                self.release(order)
        pytest.fail(f"resuming does not help {left}")

    def check_that_nothing_is_held(self):
        """Every lock and every place in a chain can be taken at once."""
        self.scheduler.launch(Job(nothing, locks=["a", "b"])).result(timeout=1)
        for name, limit in self.max_orders.items():
            if limit:
                probe = JobChain.of(name, lambda context: context.sleep(5), max_orders=limit)
                self.scheduler.register(probe)
                added = self.orders.add_many(name, [{}] * limit)
                self.sim.advance(5)
                assert {order.refresh().status for order in added} == {"succeeded"}
        assert not self.faults


class PlainChains(World):
    """Each order is, at every moment, where the model has it."""

    Model = ModelOrder

    def __init__(self, sim, seed):
        super().__init__(sim, seed)
        self.models = {}
        self.scheduler.register(self.build("left", 4), self.build("right", 2))

    def operate(self):
        rng = self.rng
        key = self.pick([(chain, id) for chain in ("left", "left", "right") for id in IDS])
        action = rng.choice(["add", "suspend", "resume", "resume", "move", "retry", "cancel"])
        if key not in self.models or action == "add":
            self.add(key, replace=rng.random() < 0.7)
        elif action == "move":
            self.steer(key, action, rng.choice([*self.stages[key[0]]]))
        else:
            self.steer(key, action)

    def add(self, key, replace):
        rng, (chain, id) = self.rng, key
        nodes = [state for state in self.stages[chain] if state not in ENDS]
        state, end_state = (rng.choice([None] * 3 + [rng.choice(nodes)]) for _ in range(2))
        wait, payload = rng.choice([0, 0, 0, 6]), self.new_payload()
        options = {"state": state, "end_state": end_state, "payload": payload, "replace": replace}
        self.tell(*key, "add in", wait, options)
        at = self.sim.now + timedelta(seconds=wait)
        order = self.orders.add(chain, id=id, at=at, priority=rng.choice([0, 0, 1]), **options)
        if replace or key not in self.models:
            if key in self.models:
                self.models[key].cancel(self.now)
            stages = self.stages[chain]
            self.models[key] = self.Model(
                stages, state or "n0", payload, self.now + wait, end_state
            )
        self.compare(order)

    def steer(self, key, action, *args):
        self.tell(*key, action, *args)
        model, method = self.models[key], getattr(self.orders.get(*key), action)
        if action == "retry" and not model.can_retry:
            with pytest.raises(ValueError, match="move it"):
                method()
        else:
            getattr(model, action)(self.now, *args)
            self.compare(method(*args))

    def release(self, order):
        self.steer((order.chain, order.id), "resume")

    def is_busy(self, key):
        return any(other == key for other, _ in self.running.values())

    def catch_up(self):
        """Follow what happens without a step: arrivals, and nodes that are skipped."""
        for key, model in self.models.items():
            if model.status != "waiting" or self.is_busy(key):
                continue
            if model.arriving and model.not_before <= self.now:
                model.arrive()
            if model.stage.mode == "skip":
                steps = self.orders.get(*key).steps()
                for step in [step for step in steps if step.started is None][model.skips :]:
                    at = (step.ended - self.began).total_seconds()
                    assert (step.state, model.stage.mode) == (model.state, "skip"), model
                    assert at >= model.not_before, model
                    model.skips += 1
                    model.leave(model.stage.next_state, at)

    def step_begins(self, context, key):
        assert not self.is_busy(key), f"{key} is in two steps at once"
        self.catch_up()
        model = self.models[key]
        assert (model.status, model.stage.mode) == ("waiting", "run"), model
        assert self.now >= model.not_before, model
        seen = (context.order.state, context.payload, context.attempt)
        assert seen == (model.state, model.payload, model.attempt), model
        model.status, model.has_place = "running", True
        inside = [m for (chain, _), m in self.models.items() if chain == key[0] and m.has_place]
        assert len(inside) <= (self.max_orders[key[0]] or len(inside)), inside

        def ended(now, how, **details):
            model.step_ended(now, how, **details)
            if (successor := self.models[key]) is not model:
                successor.not_before = max(successor.not_before, now)

        return ended

    def compare(self, order):
        model = self.models[order.chain, order.id]
        seen = (order.status, order.state, order.payload)
        assert seen == (model.status, model.state, model.payload), (order, model)
        assert (order.ended is not None) == (order.status in FINISHED)
        assert order.error or order.status != "failed"

    def check(self):
        self.catch_up()
        orders = self.orders.list()
        assert sorted((order.chain, order.id) for order in orders) == sorted(self.models)
        assert self.orders.counts() == Counter((m.state, m.status) for m in self.models.values())
        for order in orders:
            self.compare(order)
            if order.status == "waiting":
                assert self.has_reason_to_wait((order.chain, order.id)), (order, order.explain())

    def has_reason_to_wait(self, key):
        model = self.models[key]
        rivals = {k for k, m in self.models.items() if m.status not in FINISHED and k != key}
        rivals = [*rivals, *(k for k, _ in self.running.values() if self.is_replaced(k))]
        limit = self.max_orders[key[0]]
        return (
            model.not_before > self.now
            or model.stage.mode == "stop"
            or self.is_busy(key)
            or (model.stage.locks and any(locks for _, locks in self.running.values()))
            or (limit and sum(chain == key[0] for chain, _ in rivals) >= limit)
        )

    def is_replaced(self, busy_key):
        return self.models[busy_key].status != "running"


class ForkedChains(World):
    """Operators steer the branches too. No model says where each is, so only invariants hold."""

    def __init__(self, sim, seed):
        super().__init__(sim, seed)
        self.depth = 0
        self.added, self.held = set(), set()
        self.scheduler.register(self.build("top", 3))

    def node(self, chain, state, stage):
        rng = self.rng
        if rng.random() > (0.7, 0.3, 0)[self.depth]:
            return super().node(chain, state, stage)
        self.depth += 1
        name, kind = f"{chain}.{state}", rng.choice(["nested", "fixed", "fixed", "each"])
        on_failure = rng.choice(["wait", "cancel"])
        self.tell(name, "is", kind, on_failure)
        options = ways_out(stage)
        if kind == "nested":
            node = Node(state, self.build(name, 2), **options)
        elif kind == "each":  # a payload that is no list fails it every time, so it needs a way out
            options |= {"on_error": None, "error_state": "good"}
            node = Fork(state, each=self.branch(name), on_failure=on_failure, **options)
        else:
            branches = [self.branch(f"{name}.{number}") for number in range(rng.randint(1, 3))]
            node = Fork(state, branches, on_failure=on_failure, **options)
        self.depth -= 1
        return node

    def new_payload(self):
        return [[0, 0]] * self.rng.randint(0, 3)

    def branch(self, name):
        if self.rng.random() < 0.5:
            return self.build(name, 2)
        return self.job(name, random_stages(self.rng, 1)["n0"])

    def operate(self):
        rng, id = self.rng, self.pick(IDS[:3])
        action = rng.choice(["add", "suspend", "resume", "resume", "move", "retry", "cancel"])
        if id not in self.added or action == "add":
            self.tell(id, "add")
            self.orders.add("top", id=id, payload=self.new_payload(), replace=True)
            self.added.add(id)
            self.held.discard(id)
            self.told_to(id, "add")
            return
        order = top = self.orders.get("top", id)
        while rng.random() < 0.4 and (branches := order.branches()):
            order = rng.choice(branches)
        args = [rng.choice([*self.stages.get(order.chain, [order.state])])] * (action == "move")
        self.tell(order, action, *args)
        refusable = action in ("retry", "move") and order.status in FINISHED
        with suppress(*[ValueError] * refusable):
            getattr(order, action)(*args)
        if order is top:
            self.told_to(id, action)
        if action == "suspend" and order is top and top.refresh().status == "suspended":
            self.held.add(id)
        elif action in ("resume", "retry") or top.status in FINISHED:
            self.held.discard(id)

    def told_to(self, id, action):
        """For a world that keeps its own account of each order."""

    def release(self, order):
        self.tell(order, "resume")
        self.held.discard(order.id)
        order.resume()

    def step_begins(self, context, key):
        assert all(other != key for other, _ in self.running.values()), f"{key} runs twice"
        assert key[1].split("/")[0] not in self.held, f"{key} runs though it was suspended"
        return lambda now, how, **details: None

    def check(self):
        orders = self.orders.list("top")
        assert sorted(order.id for order in orders) == sorted(self.added)
        for order in orders:
            self.check_branches(order)

    def check_branches(self, order):
        branches = order.branches()
        unfinished = [branch for branch in branches if branch.status not in FINISHED]
        if unfinished:
            assert order.status in ("running", "suspended"), (order, unfinished)
        if any(branch.status == "suspended" for branch in branches):
            assert order.status == "suspended", (order, branches)
        if order.status == "running" and not unfinished:
            assert (order.chain, order.id) in [key for key, _ in self.running.values()], order
        for branch in branches:
            self.check_branches(branch)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("world", [PlainChains, ForkedChains])
def test_no_order_is_lost_or_in_two_places(sim, world, seed):
    world(sim, seed).play()


@pytest.mark.parametrize("seed", MORE_SEEDS)
@pytest.mark.parametrize("world", [PlainChains, ForkedChains])
def test_more_seeds_in_memory(memory_sim, world, seed):
    world(memory_sim, seed).play()
