import json
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from inspect import signature

import attrs
import pydantic
import pytest
from watching import boom, flaky, nothing, sleeper

from chainsched import Job, JobChain, Limit, MemoryStore, Rate, Scheduler, Wait
from chainsched.operations import LEVELS, NEEDS, BadInput, NotFound, Operations, Refused


def talk(context):
    context.log.info("hello")
    context.report(0.5, "half")
    context.sleep(30)


def furnish(sim):
    scheduler = sim.scheduler
    scheduler.register(Job(talk, name="talk"), JobChain.of("etl", nothing, flaky(1)))
    scheduler.schedule("0 * * * *", "talk", id="hourly")
    scheduler.schedule("30 2 * * *", boom, id="nightly")
    scheduler.orders.add("etl", id="o", at=datetime(2027, 4, 1))
    scheduler.orders.add(JobChain.of("deal", Wait("ask", signal="ok")), id="o")
    return Operations(scheduler, "all")


@pytest.fixture
def ops(sim):
    return furnish(sim)


def sound_arguments(name):
    values = {"chain": "etl", "state": "attempt", "mode": "stop", "trigger": "0 0 * * *"}
    values["id"] = "o" if "order" in name else "hourly"
    values["name"] = "etl" if name in ("chain", "outline") else "talk"
    values |= {"since": "2027-02-27", "until": "2027-02-28", "to": "2027-03-09 12:00"}
    values |= {"action": "cancel", "number": "1"}
    if name == "signal_order":
        values |= {"chain": "deal", "name": "ok"}
    _, *parameters = signature(getattr(Operations, name)).parameters.values()
    names = [it.name for it in parameters if it.default is it.empty]
    if {"chain", "id", "number"} <= {it.name for it in parameters}:
        names += ["chain", "id", *["state"] * (name == "move_order")]
    return {it: values[it] for it in names}


@pytest.mark.parametrize("name", NEEDS)
def test_an_operation_is_refused_below_its_level_and_gives_json_at_it(name, memory_sim):
    ops, arguments = furnish(memory_sim), sound_arguments(name)
    if name in ("run", "pause_run", "resume_run", "stop_run"):
        arguments["id"] = ops.run_now("hourly")["id"]
        memory_sim.advance(1)
    if name == "branches":
        arguments["number"] = ops.order("etl", "o")["number"]
    if name == "run_again":
        (stopped := memory_sim.scheduler.launch("talk")).stop()
        arguments["id"] = stopped.id
    for level in LEVELS[: LEVELS.index(NEEDS[name])]:
        with pytest.raises(Refused):
            Operations(memory_sim.scheduler, level).call(name, arguments)
    result = Operations(memory_sim.scheduler, NEEDS[name]).call(name, arguments)
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_the_read_only_level_only_reads():
    reading = "health entries entry explain timeline preview running history run jobs job chains"
    allowed = filter(Operations(Scheduler(), "info").may, NEEDS)
    reading += " chain outline orders order order_log branches waiting"
    reading += " attention failures load outlook backlog limits audit"
    assert set(allowed) == {*reading.split()}


def test_any_value_in_any_argument_gives_an_answer_or_an_operators_error(ops):
    odd = [None, True, -1, 2**70, 1.5, "", "\0", "\ud800", "9" * 900, "0001-01-01", [], {"a": [1]}]
    for name in NEEDS:
        for argument in [*signature(getattr(Operations, name)).parameters, "surplus"]:
            for value in odd:
                try:
                    json.dumps(ops.call(name, {**sound_arguments(name), argument: value}))
                except (BadInput, NotFound) as error:
                    assert str(error)


@pytest.mark.parametrize("name", ["call", "may", "_order", "level", "__init__", "helth"])
def test_only_operations_can_be_called(name):
    with pytest.raises(NotFound):
        Operations(Scheduler(), "all").call(name, {})


def test_nothing_that_is_not_registered_can_be_started(ops):
    with pytest.raises(NotFound):
        ops.start_job("os:getcwd")
    with pytest.raises(NotFound, match='did you mean "etl"'):
        ops.add_order("etll")


def test_entries_come_in_pages_with_their_last_outcomes(ops, sim):
    sim.advance(hours=3, minutes=1)
    page = ops.entries(limit="1", offset=1)
    [entry] = page["entries"]
    assert (page["total"], entry["id"], entry["pattern"]) == (2, "nightly", "30 2 * * *")
    assert entry["next_run"] == "2027-03-02T02:30:00+01:00"
    assert [run["outcome"] for run in entry["recent"]] == ["failed"]
    assert ops.entries("hour")["total"] == 1
    assert "boom" in ops.explain("nightly", "2027-03-01 02:30")["explanation"]


def test_the_timeline_has_the_runs_nearest_to_now(ops, sim):
    sim.advance(hours=1, minutes=1)
    timeline = ops.timeline(limit=3)
    assert [run["due"][11:16] for run in timeline["past"]] == ["01:00"]
    assert [run["due"][11:16] for run in timeline["coming"]] == ["02:00", "02:30", "03:00"]
    assert (timeline["more_past"], timeline["more_coming"]) == (False, True)
    assert not ops.timeline(until="2027-03-01 03:00")["more_coming"]


def test_a_preview_shows_what_rescheduling_then_does(ops):
    times = ops.preview("15 9 * * fri", "nightly")["times"]
    assert ops.reschedule("nightly", "15 9 * * fri")["upcoming"] == times
    assert ops.reschedule("nightly", "2027-05-01 12:00")["next_run"] == "2027-05-01T12:00:00+02:00"
    with pytest.raises(BadInput, match="24"):
        ops.preview("0 24 * * *")


def test_a_run_is_followed_from_its_progress_to_its_log_in_the_history(ops, sim):
    id = ops.run_now("hourly")["id"]
    sim.advance(1)
    [live] = ops.running(entry="hourly")["runs"]
    assert (live["id"], live["completeness"], live["message"]) == (id, 0.5, "half")
    assert "hello" in ops.run(id)["live"]["log"]
    ops.stop_run(id)
    sim.advance(1)
    [attempt] = ops.run(id)["attempts"]
    assert (attempt["outcome"], attempt["seconds"]) == ("stopped", 1) and "hello" in attempt["log"]


def test_a_failed_order_is_found_read_and_retried(ops, sim):
    ops.add_order("etl", id="a", payload={"n": 1})
    sim.advance(1)
    assert [order["id"] for order in ops.orders(status="failed")["orders"]] == ["a"]
    assert ops.chain("etl")["counts"]["attempt"] == {"failed": 1}
    assert [step["outcome"] for step in ops.order("etl", "a")["steps"]] == ["succeeded", "failed"]
    ops.retry_order("etl", "a")
    sim.advance(1)
    assert ops.order("etl", "a")["status"] == "succeeded"


def test_orders_wait_at_a_stopped_node(ops, sim):
    assert ops.set_node("etl", "attempt", "stop")["modes"] == {"attempt": "stop"}
    ops.add_order("etl")
    sim.advance(1)
    assert ops.orders("etl", "waiting", "attempt")["total"] == 1


def test_a_process_that_only_looks_sees_another_members_chains(open_store):
    worker = Scheduler(store=open_store())
    worker.register(JobChain.of("slow", sleeper(0)))
    viewer = Operations(Scheduler(store=open_store()), "all")
    with worker:
        assert viewer.health()["ok"] and viewer.chains()["total"] == 1
        id = viewer.add_order("slow")["id"]
        worker.orders.get("slow", id).wait(20)
    assert not viewer.health()["ok"]
    assert viewer.order("slow", id)["status"] == "succeeded"
    assert viewer.add_order("slow")["status"] == "waiting"


def test_any_payload_can_be_shown():
    scheduler = Scheduler(store=MemoryStore(copy=False))
    scheduler.register(JobChain.of("c", nothing))
    payload = [date(2027, 3, 1), Decimal("1.50"), float("nan"), {1: b"x"}]
    payload += [payload, payload]
    scheduler.orders.add("c", id="o", payload=payload)
    shown = Operations(scheduler).order("c", "o")["payload"]
    assert shown == ["2027-03-01", "1.50", "nan", {"1": "b'x'"}, "...", "..."]


class Colour(Enum):
    RED = "red"


class Customer(pydantic.BaseModel):
    name: str


@attrs.frozen
class Line:
    colours: set[Colour]


@dataclass
class Receipt:
    customer: Customer
    lines: list[Line]
    total: Decimal


def bill() -> Receipt:
    return Receipt(Customer(name="acme"), [Line({Colour.RED})], Decimal("9.90"))


def test_a_run_is_found_while_it_waits_and_then_has_its_result_as_data(ops, sim):
    sim.scheduler.register(Job(bill, name="bill"))
    id = ops.start_job("bill", at="2027-03-01 00:10", unique="acme")["id"]
    assert ops.start_job("bill", unique="acme")["id"] == id
    waiting = ops.run(id)
    assert (waiting["name"], waiting["status"], waiting["attempts"]) == ("bill", "waiting", [])
    sim.advance(minutes=10)
    result = {"customer": {"name": "acme"}, "lines": [{"colours": ["red"]}], "total": "9.90"}
    assert (ops.run(id)["status"], ops.run(id)["result"]) == ("succeeded", result)
    with pytest.raises(BadInput, match="cannot be run again"):
        ops.run_again(id)


def test_a_result_that_was_not_kept_is_told_from_none(ops, sim):
    sim.scheduler.register(Job(lambda: object(), name="odd"), nothing)
    odd, none = (ops.start_job(name)["id"] for name in ("odd", "nothing"))
    sim.advance(1)
    assert "odd succeeded, but" in ops.run(odd)["no_result"]
    assert (ops.run(none)["result"], ops.run(none)["no_result"]) == (None, None)


def test_a_failed_run_is_run_again(ops, sim):
    sim.scheduler.register(Job(flaky(1), name="shaky"))
    first = ops.start_job("shaky")["id"]
    sim.advance(1)
    second = ops.run_again(first)["id"]
    sim.advance(1)
    assert [ops.run(id)["status"] for id in (first, second)] == ["failed", "succeeded"]
    for operation in (ops.run, ops.run_again):
        with pytest.raises(NotFound):
            operation("17")


def test_the_running_step_of_an_order_is_found_as_a_run(ops, sim):
    sim.scheduler.register(JobChain.of("slow", sleeper(30)))
    ops.add_order("slow")
    sim.advance(1)
    assert ops.run(ops.running()["runs"][0]["id"])["status"] == "running"


def test_an_order_says_whether_it_is_new_and_is_renewed_once_it_has_ended(ops, sim):
    assert [ops.add_order("etl", "a", renew=True)["is_new"] for _ in range(2)] == [True, False]
    sim.advance(1)
    assert [ops.add_order("etl", "a", renew=it)["is_new"] for it in (False, True)] == [False, True]


def test_a_signal_says_whether_it_is_new(ops, sim):
    sent = [ops.signal_order("deal", "o", "ok", signal_id="x")["is_new"] for _ in range(2)]
    assert sent == [True, False]
    sim.advance(1)
    assert ops.order("deal", "o")["status"] == "succeeded"
    with pytest.raises(BadInput):
        ops.signal_order("deal", "o", "ok", signal_id="y")


@pytest.mark.parametrize("due", ["2027-02-26", "20270226", "2027-02-26 02:30"])
def test_an_entry_is_run_for_a_day_or_a_time(ops, due):
    assert ops.run_now("nightly", due=due)["due"] == "2027-02-26T02:30:00+01:00"


def test_a_day_with_several_times_names_no_run(ops):
    with pytest.raises(BadInput):
        ops.run_now("hourly", due="2027-02-26")


def test_a_backfills_dates_and_times_are_in_the_entrys_zone(ops, sim):
    sim.scheduler.schedule("0 3 * * *", nothing, id="tokyo", timezone="Asia/Tokyo")
    for span, day in (
        (("2027-02-01", "2027-02-02"), 1),
        (("2027-02-01 00:00", "2027-02-02 00:00"), 1),
        (("2027-02-01 00:00+01:00", "2027-02-02 00:00+01:00"), 2),
    ):
        [due] = ops.backfill("tokyo", *span, dry_run=True)["times"]
        assert datetime.fromisoformat(due) == datetime.fromisoformat(f"2027-02-0{day} 03:00+09:00")


def test_a_backfill_that_is_too_large_is_refused(ops):
    with pytest.raises(BadInput, match="10,000"):
        ops.backfill("hourly", "2025-01-01", "2027-01-01")


def test_a_pause_ends_by_itself_and_is_caught_up_on(ops, sim):
    until = ops.pause_all("2027-03-01 02:45", catch_up=True)["paused_until"]
    assert ops.health()["paused_until"] == until == "2027-03-01T02:45:00+01:00"
    sim.advance(hours=2, minutes=50)
    assert not ops.health()["is_paused"]
    assert [run["outcome"] for run in ops.history("nightly")["runs"]] == ["failed"]


def test_a_job_is_described_with_its_limits(ops, sim):
    limits = [Limit(2, key="tenant"), Rate(10, 1)]
    sim.scheduler.register(Job(nothing, name="call", limits=limits))
    described = [limit.describe() for limit in limits]
    assert ops.job("call")["limits"] == ops.jobs("call")["jobs"][0]["limits"] == described
