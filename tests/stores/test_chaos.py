"""Kills, freezes and outages under load. CHAINSCHED_CHAOS=1 runs them at full size.

CHAINSCHED_SEED picks other moments, and pytest's `-s` shows the figures.
"""

import os
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise

import pytest
from mysql_server import MySQLServer
from platforms import needs_signals
from postgres_server import PostgresServer
from stores.program import SIGNALS, TENANT_LIMIT, TENANT_RATE, TOTAL_RATE, WORKERS
from stores.sites import FULL, RemoteError, Site, ask_all, outcomes
from watching import eventually

SEED = int(os.environ.get("CHAINSCHED_SEED", "1"))
FEED = "feed(scheduler, desk)"

pytestmark = pytest.mark.timeout(900 if FULL else 120)
SERVERS = {"postgres": PostgresServer, "mysql": MySQLServer}


def sized(short, full):
    return full if FULL else short


def report(site, what, **figures):
    shown = ", ".join(f"{value} {name.replace('_', ' ')}" for name, value in figures.items())
    print(f"\n{type(site.store()).__name__}, {what}: {shown}")


def wait_for_more(site, event, number=10):
    wanted = len(site.desk.events(event)) + number
    eventually(lambda: len(site.desk.events(event)) >= wanted, 60)


def drain(site, feeders):
    site.desk.release("feeders")
    eventually(lambda: all(site.desk.events("fed", pid=feeder.pid) for feeder in feeders), 60)
    orders = site.client.orders
    eventually(lambda: {status for _, status in orders.counts()} <= {"succeeded", "suspended"}, 120)
    for order in orders.list(status="suspended"):  # hit five times, by chance
        assert "died 5 times" in order.error
        order.resume().wait(60)


def audit(site, victims=()):
    """Hold the store's account against the one that the tasks kept, and return the figures."""
    orders = {order.id: order for order in site.client.orders.list(limit=None)}
    accepted = {event["order"] for event in site.desk.events("accepted")}
    assert accepted and accepted <= orders.keys()
    attempts, interrupted, repeats = defaultdict(list), Counter(), Counter()
    for event in site.desk.events("begin"):
        attempts[event["order"], len(event["marks"])].append(event)
    for id, order in orders.items():
        steps, marks = order.steps(), order.payload
        assert (order.status, len(marks)) == ("succeeded", 3)
        assert [step.state for step in steps if step.outcome != "interrupted"] == ["a", "b", "c"]
        for number, state in enumerate("abc", 1):
            begun = attempts[id, number]
            assert len({event["key"] for event in begun}) == 1
            # Each attempt saw the one result of the step before, and just one attempt counted.
            assert all(event["marks"][:-1] == marks[: number - 1] for event in begun)
            lost = [event["pid"] for event in begun if event["marks"] != marks[:number]]
            assert len(lost) == len(begun) - 1
            cut_off = [s.reason for s in steps if (s.state, s.outcome) == (state, "interrupted")]
            assert all(any(f"process {pid} " in reason for reason in cut_off) for pid in lost)
            interrupted.update(int(reason.split("process ")[1].split()[0]) for reason in cut_off)
            repeats.update(lost)
    assert interrupted.keys() <= set(victims)
    assert all(number <= WORKERS * victims.count(pid) for pid, number in interrupted.items())
    return {"orders": len(orders), "steps": 3 * len(orders), "repeated": repeats.total()}


def test_kills_lose_no_order_and_repeat_only_what_was_running(site):
    moments, victims = random.Random(SEED), []
    members = site.members(2, "three")
    ask_all(members, FEED)
    for _ in range(sized(6, 100)):
        wait_for_more(site, "begin", 1)
        time.sleep(moments.uniform(0, 0.25))
        victim = members.pop(moments.randrange(2))
        victim.kill()
        victims.append(victim.pid)
        members.append(site.member("three"))
        members[-1](FEED)
    drain(site, members)
    report(site, f"{len(victims)} kills", **audit(site, victims))
    eventually(lambda: {m.pid for m in site.client.health().members} == {m.pid for m in members})


def test_kills_while_the_store_is_being_made_leave_it_usable(site):
    moments = random.Random(SEED)
    for _ in range(sized(2, 20)):
        process = site.process("three")
        process("None")
        process.send("scheduler.start()")
        time.sleep(moments.uniform(0, 0.02))
        process.kill()
    with site.scheduler("three") as scheduler:
        assert scheduler.orders.add("three").wait(20).status == "succeeded"


def test_four_processes_run_each_second_once(site):
    members = [site.process("tick") for _ in range(4)]
    every_second = "scheduler.schedule('* * * * * *', {}, id={!r}, args=[{!r}], overlap='allow')"
    for task, id in [("tasks['tick']", "declared"), ("'tick'", "stored")]:
        ask_all(members, every_second.format(task, id, id))
    ask_all(members, "scheduler.start()")
    wait_for_more(site, "tick", 2 * sized(3, 60))
    site.client.deschedule("stored")
    site.client.deschedule("declared")
    ask_all(members, "scheduler.stop()")
    for id in ("declared", "stored"):
        runs = sorted(site.client.history.list(id, limit=None), key=lambda run: run.due)
        assert {(b.due - a.due).total_seconds() for a, b in pairwise(runs)} == {1}
        ran = sorted(event["due"] for event in site.desk.events("tick", label=id))
        assert ran == [run.due.timestamp() for run in runs[: len(ran)]]
        # The last may have been descheduled before a worker took it.
        assert set(outcomes(runs[len(ran) :])) <= {"stopped"}
        report(site, f"a {id} entry in four processes", seconds_run_once=len(ran))


@needs_signals
def test_a_process_frozen_past_its_lease_changes_nothing_when_it_wakes(site):
    sleeper = site.member("held", lease=1)
    orders = [site.client.orders.add("held", params={"deaf": deaf}) for deaf in (True, False)]
    site.began(2)
    site.freeze_between_writes(sleeper)
    heir = site.member("held", lease=4)
    site.began(2, pid=heir.pid)

    sleeper.thaw()
    assert eventually(lambda: site.desk.events("end", order=orders[1].id))[0]["stopped"]
    site.desk.release(sleeper.pid)
    eventually(lambda: sleeper("scheduler.health().running") == 0)
    assert [(order.refresh().state, order.refresh().payload) for order in orders] == [
        ("hold", None)
    ] * 2

    site.desk.release()
    for order in orders:
        assert order.wait(20).payload == heir.pid
        assert outcomes(order.steps())[:2] == ["interrupted", "succeeded"]
    eventually(lambda: len(site.client.health().members) == 2 and not sleeper.problems())


@needs_signals
def test_freezes_under_load_commit_no_step_twice(site):
    moments = random.Random(SEED)
    sleeper, other = site.member("three", lease=1), site.member("three", lease=4)
    ask_all([sleeper, other], FEED)
    freezes = sized(1, 10)
    for _ in range(freezes):
        eventually(lambda: len(site.client.health().members) == 2)
        wait_for_more(site, "begin", moments.randrange(5, 50))
        site.freeze_between_writes(sleeper)
        eventually(lambda: len(site.client.health().members) == 1, 60)
        sleeper.thaw()
    drain(site, [sleeper, other])
    # A lease this short can also run out by itself, on a busy machine.
    report(site, f"{freezes} freezes", **audit(site, [sleeper.pid, other.pid] * (freezes + 5)))


def test_limits_forks_and_operators_across_a_network_with_kills(server_site):
    site, moments = server_site, random.Random(SEED)
    far, client = site.far_away(0.002)[1], site.client
    tick = "scheduler.schedule('* * * * * *', tasks['tick'], id='tick', overlap='allow')"

    def member():
        process = far.process("mixed")
        process(f"{tick}, scheduler.start()")
        return process

    members, orders, done = [member() for _ in range(3)], [], Counter()
    actions = {
        "suspends": lambda order: order.suspend(),
        "resumes": lambda order: order.resume(),
        "cancels": lambda order: order.cancel(),
        "retries": lambda order: order.retry(),
        "pauses": lambda _: (client.pause_all(), client.resume_all()),
        "stopped_jobs": lambda _: (client.stop_job("pool"), client.resume_job("pool")),
    }
    for number in range(1, sized(60, 1500)):
        orders.append(client.orders.add("mixed", payload=[1, 2, 3]))
        name = moments.choice(list(actions))
        with suppress(ValueError):  # it has succeeded, and cannot be retried
            actions[name](moments.choice(orders[-8:]))
            done[name] += 1
        time.sleep(moments.uniform(0, 0.04))
        if number % 20 == 0:
            victim = members.pop(moments.randrange(3))
            site.desk.note("killed", victim=victim.pid)
            victim.kill()
            members.append(member())
            done["kills"] += 1

    def is_drained():
        for status in ("suspended", "cancelled", "failed"):
            for order in client.orders.list(status=status, limit=None):
                order.retry()
        return client.orders.count(status="succeeded") == len(orders)

    eventually(is_drained, sized(60, 300))
    for order in orders:
        steps = [step for step in order.steps() if step.outcome == "succeeded"]
        assert order.refresh().payload == [2, 3, 4, "few", "alone"]
        assert len(steps) == len({(step.order_id, step.state) for step in steps}) == 5
    most = most_in_each_limit(site.desk.events("begin", "end", "killed"))
    assert most["alone"] == 1 and most["pool"] <= 2 and most["few"] <= 3
    dues = [event["due"] for event in site.desk.events("tick")]
    assert dues and len(dues) == len(set(dues))
    assert site.sql("SELECT * FROM chainsched_holds") == []
    report(site, "across a network", orders=len(orders), ticks=len(dues), **done)


def most_in_each_limit(events):
    inside, most, dead = defaultdict(Counter), Counter(), set()
    for event in events:
        if event["event"] == "killed":
            dead.add(event["victim"])
        elif event["pid"] not in dead:
            holders = inside[event["limit"]]
            holders[event["pid"]] += 1 if event["event"] == "begin" else -1
            alive = sum(count for pid, count in holders.items() if pid not in dead)
            most[event["limit"]] = max(most[event["limit"]], alive)
    return most


def test_kills_lose_no_signal_and_no_waiter_and_exceed_no_limit(site):
    moments, orders, kills = random.Random(SEED), site.client.orders, sized(6, 50)
    days = [date(2020, 1, 1) + timedelta(number) for number in range(12 * kills)]

    def member():
        process = site.process("hooked", "follower", "daily")
        process.send("scheduler.schedule('0 0 * * *', 'daily', id='daily'), scheduler.start()")
        return process

    members, senders, tenants = [member(), member()], [site.process(), site.process()], {}
    for process in members:
        process.answer()
    ask_all(senders, "send_signals(scheduler, desk)")
    for number in range(1, kills + 1):
        # Each request covers the times of those before it, which have run or are still to.
        site.client.backfill("daily", since=days[0], until=days[0] + timedelta(12 * number))
        for tenant in moments.sample("aaaaaabbbcde", 12):
            tenants[id := f"o{len(tenants)}"] = tenant
            orders.add("hooked", id=id, params={"tenant": tenant}, payload={"ears": [{}, {}]})
            if moments.random() < 0.5:  # the senders add the others, as their leaders near the end
                orders.add("follower", id=id)
            site.desk.note("accepted", order=id, is_early=moments.random() < 0.25)
        time.sleep(moments.uniform(0, 0.3))
        victim = members.pop(moments.randrange(2))
        site.desk.note("killed", victim=victim.pid)
        victim.kill()
        members.append(member())
        members[-1].answer()

    def is_drained():
        for order in orders.list(status="suspended"):  # hit five times, by chance
            assert "died 5 times" in order.error
            order.resume()
        assert not orders.list(status="failed")
        return orders.count(status="succeeded") == 2 * len(tenants)

    with suppress(AssertionError):  # the next check says which are left, and why
        eventually(is_drained, sized(45, 300))
    left = [order for order in orders.list(limit=None) if order.status != "succeeded"]
    assert not [(order, order.explain()) for order in left]
    site.desk.release("senders")
    eventually(lambda: len(site.desk.events("sent")) == len(senders), 60)
    eventually(lambda: not site.client.history.unfinished("daily"), sized(45, 300))

    steps = {order.id: order.steps() for order in orders.list("hooked", limit=None)}
    audit_signals(site, steps)
    followers = orders.list("follower", limit=None)
    assert {it.id: it.payload for it in followers} == dict.fromkeys(tenants, "succeeded")
    for follower in followers:
        assert outcomes(follower.steps()).count("succeeded") == 2
    calls = [step for its in steps.values() for step in its if step.state == "call"]
    audit_limits(site, calls, tenants)
    audit_backfill(site, days)
    report(
        site,
        f"{kills} kills among waits",
        orders=2 * len(tenants),
        signals=len(site.desk.events("signal")),
        backfilled_days=len(days),
        repeated_calls=len(calls) - len(tenants),
    )


def audit_signals(site, steps):
    """Of the two that sent each signal just one was told that it is new, and its data was heard."""
    sent, new = Counter(), defaultdict(list)
    for event in site.desk.events("signal"):
        order, id, _ = event["data"]
        sent[order, id] += 1
        new[order, id] += [event["data"]] * event["is_new"]
    assert sent == {(order, id): 2 for order in steps for _, id in SIGNALS}
    assert {key: data for key, data in new.items() if len(data) != 1} == {}
    for order in site.client.orders.list("hooked", limit=None):
        [first], [second], [go] = (new[order.id, id] for _, id in SIGNALS)
        assert order.payload == {"first": first, "second": second, "ears": [{"said": go}] * 2}
        path = [(it.state, it.outcome) for it in steps[order.id] if it.outcome != "interrupted"]
        passed = [(state, "succeeded") for state in ("call", "first", "second", "go", "go")]
        assert Counter(path) == Counter([*passed, ("third", "timed_out")])


def audit_limits(site, calls, tenants):
    most = most_in_each_limit(site.desk.events("begin", "end", "killed"))
    assert most.pop("backfill") == 1
    assert max(most.values()) == TENANT_LIMIT.count
    for rate, whose in [(TOTAL_RATE, set(most)), *((TENANT_RATE, {it}) for it in most)]:
        starts = sorted(call.started for call in calls if tenants[call.order_id] in whose)
        for first, one_more in zip(starts, starts[rate.count :], strict=False):
            # History gives each time to the microsecond.
            assert (one_more - first).total_seconds() >= rate.per - 2e-6, (rate, whose, first)


def audit_backfill(site, days):
    runs = site.client.history.list("daily", limit=None)
    runs = sorted((run for run in runs if run.due.date() <= days[-1]), key=lambda run: run.ended)
    assert [run.due.date() for run in runs if run.outcome == "succeeded"] == days
    assert set(outcomes(runs)) <= {"succeeded", "interrupted"}
    begun = Counter(event["date"] for event in site.desk.events("begin", limit="backfill"))
    attempts = Counter(str(run.due.date()) for run in runs)
    assert all(1 <= begun[day] <= number for day, number in attempts.items())


def test_a_process_that_freezes_holds_no_transaction_open_on_a_server(server_site):
    site, moments = server_site, random.Random(SEED)
    sleeper = site.member("three")
    sleeper.send("[try_to(scheduler.orders.add_many, 'three', [{}] * 30) for _ in count()]")
    freezes = sized(20, 1500)
    site.began()
    for _ in range(freezes):
        time.sleep(moments.uniform(0, 0.02))
        sleeper.freeze()
        eventually(lambda: not site.has_writers())
        sleeper.thaw()
    report(site, "a writer", freezes=freezes)


def test_a_long_write_lock_loses_and_repeats_nothing(site):
    # At full size the lock outlasts every lease, and calls wait for as long as they normally do.
    members = [site.process("three", lease=sized(30, 6)) for _ in range(2)]
    if not FULL:
        ask_all(members, "shorten_lock_waits(0.3)")
    ask_all(members, "scheduler.start()")
    ask_all(members, FEED)
    wait_for_more(site, "begin")
    with site.write_lock():
        time.sleep(sized(0, 10))
        assert "lock" in eventually(lambda: site.desk.events("refused"), 60)[0]["error"].lower()
        eventually(lambda: any("lock" in str(member.problems()).lower() for member in members), 60)
    wait_for_more(site, "accepted")
    drain(site, members)
    report(site, "a write lock", **audit(site), refused=len(site.desk.events("refused")))
    eventually(lambda: not any(member.problems() for member in members))


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_crash_of_the_server_loses_and_repeats_nothing(tmp_path, kind):
    with SERVERS[kind](durable=True) as server, Site(server.new_dsn(), tmp_path) as site:
        members = site.members(2, "three", lease=sized(30, 6))
        ask_all(members, FEED)
        for number in range(sized(1, 5)):
            wait_for_more(site, "begin", 30)
            server.stop()
            try:
                eventually(lambda: all(member.problems() for member in members))
                with pytest.raises(RemoteError, match=r"StoreError: \w+Store"):
                    members[0]("scheduler.orders.count()")
                time.sleep(sized(0, 2 * number))  # at last for longer than the lease
            finally:
                server.start()
        wait_for_more(site, "accepted")
        drain(site, members)
        report(site, f"{number + 1} crashes of the server", **audit(site))
        eventually(lambda: not any(member.problems() for member in members))
