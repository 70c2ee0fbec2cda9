"""The order model's random chains and operators, with waits, signals and time-outs.

ORDER_MODEL_SEEDS=0:500 runs those seeds instead of the usual few. A failure prints its story.
"""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from math import inf

import pytest
from chains.order_model import FINISHED, WaitingOrder, WaitStage
from chains.test_order_model import IDS, SEEDS, ForkedChains, PlainChains, World, nothing, ways_out

from chainsched import JobChain, Wait

MORE_SEEDS = range(SEEDS.stop, SEEDS.stop + 8 * len(SEEDS))
NAMES = ("paid", "sent")


class Waiting(World):
    """About half of the nodes are waits, and operators send signals too."""

    into = (None,)

    def node(self, chain, state, stage):
        rng = self.rng
        if rng.random() < 0.5:
            return super().node(chain, state, stage)
        orders = self.random_orders(chain) if rng.random() < 0.4 else ()
        signal = rng.choice([*NAMES, *[None] * 3 * bool(orders)])
        timeout = rng.choice([None, 4, 11])
        own = {
            "signal": signal,
            "into": signal and rng.choice(self.into),
            "orders": orders,
            "timeout": timeout,
            "timeout_state": timeout and rng.choice([None, rng.choice([*self.stages[chain]])]),
        }
        self.tell(chain, state, "is a wait:", own)
        self.stages[chain][state] = WaitStage(**vars(stage) | {"attempts": 1, "locks": {}}, **own)
        return Wait(state, **ways_out(stage), **own)

    def wait_at(self, chain, state):
        stage = self.stages.get(chain, {}).get(state)
        return stage if isinstance(stage, WaitStage) else None

    def signals_of(self, *chains):
        """Return one for each wait, which is enough to get through them all."""
        waits = (self.wait_at(chain, state) for chain in chains for state in self.stages[chain])
        return [wait.signal for wait in waits if wait and wait.signal]

    def seconds(self, moment):
        return (moment - self.began).total_seconds()

    def operate(self):
        self.send_a_signal() if self.rng.random() < 0.35 else super().operate()

    def random_id(self):
        return self.rng.choice([None, None, "x", "y", f"id{next(self.numbers)}"])

    def drain(self):
        """Give each order what it waits for, or a time-out may send it round for ever."""
        self.calm = True
        for chain, stages in self.stages.items():
            for state in [state for state, stage in stages.items() if stage.mode != "run"]:
                self.set_node(chain, state, "run")
        for _ in range(100):
            left = [order for order in self.orders.list() if order.status not in FINISHED]
            if not left:
                return
            for order in left:
                if order.status == "suspended":
                    self.release(order)
                self.supply(order)
            self.advance(20)
        pytest.fail(f"stuck: {[(order, order.explain()) for order in left]}")


class PlainWaits(Waiting, PlainChains):
    """A wait has no task to tell of it, so the model is held against the order's history."""

    Model = WaitingOrder
    into = (None, "answer", "other")
    checked = 0.0
    """When the last check was, and so the operators' last actions."""

    def random_orders(self, chain):
        """Only one chain waits for the other, so that no two orders wait for each other."""
        ids = self.rng.sample(["{id}", "o1", "o2"], self.rng.randint(1, 2))
        return tuple(("right", id) for id in ids if chain == "left")

    def new_payload(self):
        return {"number": next(self.numbers)}

    def send_a_signal(self):
        key = self.pick([(chain, id) for chain in ("left", "left", "right") for id in IDS])
        if key in self.models and (names := self.signals_of(key[0])):
            self.signal(key, self.rng.choice(names), self.random_id())

    def signal(self, key, name, id):
        data, order = next(self.numbers), self.orders.get(*key)
        verdict = self.models[key].signal(name, id, data)
        self.tell(*key, "signal", name, id, data, "is", verdict)
        if verdict == "too late":
            with pytest.raises(ValueError, match="comes too late"):
                order.signal(name, data, id=id)
        else:
            self.compare(order := order.signal(name, data, id=id))
            assert order.is_new == (verdict == "new")

    def supply(self, order):
        key = (order.chain, order.id)
        for name in self.signals_of(order.chain):
            self.signal(key, name, f"id{next(self.numbers)}")
        for other in [("right", id) for id in IDS if order.chain == "left"]:
            if other not in self.models:
                self.add(other, replace=False)
            elif self.models[other].status in ("failed", "cancelled"):
                self.steer(other, "move", "good")

    def awaited(self, key):
        return [(chain, id.format(id=key[1])) for chain, id in self.models[key].stage.orders]

    def met_since(self, key):
        """Return when the last of the orders that it waits for succeeded."""
        others = self.awaited(key)
        if any(it not in self.models or self.models[it].status != "succeeded" for it in others):
            return inf
        ends = (self.orders.get(*other).ended for other in others)
        return max((self.seconds(end) if end else self.now for end in ends), default=-inf)

    def catch_up(self):
        for key in sorted(self.models, key=lambda key: key[0] == "left"):
            model = self.models[key]
            if model.status != "waiting" or self.is_busy(key):
                continue
            if model.arriving and model.not_before <= self.now:
                model.arrive()
            steps = self.orders.get(*key).steps()
            unseen = [it for it in steps if not it.started or self.wait_at(key[0], it.state)]
            for step in unseen[model.skips :]:
                model.skips += 1
                self.follow(key, model, step)

    def follow(self, key, model, step):
        stage, at = model.stage, self.seconds(step.ended)
        self.tell(*key, step.state, step.outcome, "at", at)
        assert (model.status, model.state) == ("waiting", step.state), model
        assert at >= model.not_before, model
        assert stage.mode == ("skip" if step.outcome == "skipped" else "run"), model
        if step.outcome == "skipped":
            model.leave(stage.next_state, at)
            return
        self.note_beginning(key, at)
        began, model.has_place = self.seconds(step.started), True
        assert model.earliest <= began <= model.latest, (began, model)
        if step.outcome == "succeeded":
            assert not model.lacks_signal and self.met_since(key) <= at, model
            model.wait_ended(at)
        else:
            assert step.outcome == "timed_out" and at >= began + stage.timeout, (step, model)
            assert model.lacks_signal or self.met_since(key) >= at, model
            model.timed_out(at)

    def note_beginning(self, key, now):
        model = self.models[key]
        start = max(model.not_before, self.checked)
        model.earliest = min(model.earliest, start)
        if model.has_place or not self.max_orders[key[0]]:
            model.latest = min(model.latest, start)
        elif not super().has_reason_to_wait(key):
            model.latest = min(model.latest, now)

    def has_reason_to_wait(self, key):
        model = self.models[key]
        stage = self.wait_at(key[0], model.state)
        if not stage:
            return super().has_reason_to_wait(key)
        if model.not_before > self.now or stage.mode == "stop" or self.is_busy(key):
            return True
        if stage.mode == "run":
            self.note_beginning(key, self.now)
            is_missing = model.lacks_signal or self.met_since(key) == inf
            if is_missing and self.now < model.latest + (stage.timeout or inf):
                return True
        return not model.has_place and super().has_reason_to_wait(key)

    def check(self):
        super().check()
        self.checked = self.now


class ForkedWaits(Waiting, ForkedChains):
    """Branches wait too, and hear the signals of the order that they are in."""

    def __init__(self, sim, seed):
        super().__init__(sim, seed)
        self.scheduler.register(JobChain.of("other", nothing))
        self.others = {id: self.rng.randrange(100) for id in "xy"}
        for id, wait in self.others.items():
            self.orders.add("other", id=id, at=sim.now + timedelta(seconds=wait))
        self.accepted = defaultdict(Counter)
        """For each order, the number of new signals of each name."""
        self.sent = defaultdict(set)
        """Those that it must know again, as it has not been moved since."""
        self.ever_sent = defaultdict(set)

    def random_orders(self, chain):
        return tuple(("other", id) for id in self.rng.sample("xy", self.rng.randint(1, 2)))

    def told_to(self, id, action):
        if action in ("add", "move"):
            self.sent[id].clear()
        if action == "add":
            self.accepted[id].clear()
            self.ever_sent[id].clear()

    def send_a_signal(self):
        id, names = self.pick(IDS[:3]), self.signals_of(*self.stages)
        if id in self.added and names:
            self.signal(self.orders.get("top", id), self.rng.choice(names), self.random_id())

    def signal(self, order, name, id):
        self.tell(order, "signal", name, id)
        is_repeat = (name, id) in self.sent[order.id]
        try:
            is_new = order.signal(name, id=id).is_new
        except ValueError as error:
            assert "too late" in str(error) and order.status in FINISHED and not is_repeat
            return
        if is_new:
            assert not is_repeat and order.status not in FINISHED
        assert is_new or (name, id) in self.ever_sent[order.id]
        self.accepted[order.id][name] += is_new
        self.sent[order.id].add((name, id))
        self.ever_sent[order.id].add((name, id))

    def supply(self, order):
        for name in self.signals_of(*self.stages) if order.chain == "top" else ():
            self.signal(order.refresh(), name, f"id{next(self.numbers)}")

    def check(self):
        super().check()
        for order in self.orders.list("top"):
            steps = order.steps()
            self.check_history(steps, self.accepted[order.id])
            unheard = self.accepted[order.id] - self.heard_in(steps)
            self.check_waiter(order, unheard)
            branches = [(it, self.heard_in(it.steps())) for it in self.branches_of(order)]
            heard_by_any = sum((heard for _, heard in branches), Counter())
            for branch, heard in branches:
                self.check_waiter(branch, {*unheard, *(heard_by_any.keys() - heard.keys())})

    def branches_of(self, order):
        return [it for branch in order.branches() for it in (branch, *self.branches_of(branch))]

    def heard_in(self, steps):
        waits = (self.wait_at(it.chain, it.state) for it in steps if it.outcome == "succeeded")
        return Counter(wait.signal for wait in waits if wait and wait.signal)

    def check_history(self, steps, accepted):
        """No wait has ended for nothing."""
        by_order = defaultdict(list)
        for step in steps:
            by_order[step.id].append(step)
            if not (wait := self.wait_at(step.chain, step.state)):
                continue
            if step.outcome == "succeeded":
                assert all(self.others[id] <= self.seconds(step.ended) for _, id in wait.orders)
            elif step.outcome != "skipped":
                assert step.outcome == "timed_out", step
                assert (step.ended - step.started).total_seconds() >= wait.timeout, step
        for own in by_order.values():
            assert self.heard_in(own) <= accepted, (own, accepted)

    def check_waiter(self, order, signals):
        """It does not wait for what is there. `signals` are those that it must be able to hear."""
        wait = self.wait_at(order.chain, order.state)
        if not wait or order.status != "waiting" or wait.mode != "run":
            return
        why = order.explain()
        assert why.partition(";")[0] != "it waits for its next look"
        if why.startswith(("it waits for the signal", 'it waits for order "')):
            lacks_signal = wait.signal is not None and wait.signal not in signals
            assert lacks_signal or any(self.others[id] > self.now for _, id in wait.orders), why
            if wait.timeout:
                left = datetime.fromisoformat(why.partition("it times out at ")[2]) - self.sim.now
                assert 0 < left.total_seconds() <= wait.timeout, why


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("world", [PlainWaits, ForkedWaits])
def test_no_signal_is_lost_or_heard_twice_and_no_wait_outlasts_its_cause(sim, world, seed):
    world(sim, seed).play()


@pytest.mark.parametrize("seed", MORE_SEEDS)
@pytest.mark.parametrize("world", [PlainWaits, ForkedWaits])
def test_more_seeds_in_memory(memory_sim, world, seed):
    world(memory_sim, seed).play()
