"""What becomes of a run that a shutdown cuts off. Crashes are in tests/stores."""

from datetime import datetime

import pytest
from watching import Recorder, nothing, sleeper

from chainsched import (
    End,
    Job,
    JobChain,
    ManualService,
    Node,
    Retry,
    RunInterrupted,
    Scheduler,
    Setback,
)
from chainsched.model import endings
from chainsched.testing import simulate

MONTHLY = "0 3 1 * *"


def cut_off(sim):
    sim.advance(hours=3, seconds=5)
    sim.scheduler.stop()
    sim.advance(0)
    sim.scheduler.start()
    sim.advance(hours=1)
    return [run.outcome for run in sim.runs]


@pytest.mark.parametrize("rules", [{"retry": Retry(5)}, {"on_interrupt": "rerun"}], ids=str)
def test_a_monthly_run_whose_job_retries_is_run_again_with_its_key(sim, rules):
    keys = []

    def invoice(context):
        keys.append(context.key)
        context.sleep(60)

    sim.scheduler.schedule(MONTHLY, Job(invoice, **rules))
    assert cut_off(sim) == ["stopped", "succeeded"]
    assert keys == keys[:1] * 2


@pytest.mark.parametrize("rules", [{}, {"retry": Retry(5), "on_interrupt": "fail"}], ids=str)
def test_any_other_is_a_failure_that_is_told_and_stops_no_job(sim, rules):
    sim.scheduler.add_listener(listener := Recorder())
    job = Job(
        sleeper(60), name="invoice", stop_on_error=True, on_exit={"error": Job(nothing)}, **rules
    )
    sim.scheduler.schedule(MONTHLY, job)
    assert cut_off(sim) == ["failed", "succeeded"]
    [failed] = sim.scheduler.history.list("invoice", outcome="failed")
    assert failed.reason == "RunInterrupted: the scheduler was stopped"
    assert "failed RunInterrupted" in listener.events
    assert sim.scheduler.stopped_jobs() == {}


def test_a_job_that_is_meant_to_run_until_the_shutdown_can_say_so(sim):
    sim.scheduler.add_listener(listener := Recorder())
    sim.scheduler.schedule(MONTHLY, Job(sleeper(1e6), on_interrupt="ignore"))
    assert (cut_off(sim), listener.events) == (["stopped"], ["launching 1"])


def test_a_step_that_must_not_run_twice_takes_its_error_branch(sim):
    pay = Node("pay", Job(sleeper(1e6), on_interrupt="fail"), error_state="check by hand")
    order = sim.scheduler.orders.add(JobChain("c", [pay, End("paid"), End("check by hand")]))
    cut_off(sim)
    assert (order.refresh().state, len(order.steps())) == ("check by hand", 1)


def test_a_launch_that_is_cut_off_raises(memory_sim):
    run = memory_sim.scheduler.launch(sleeper(1e6))
    cut_off(memory_sim)
    with pytest.raises(RunInterrupted):
        run.result()


def test_a_run_that_an_operator_has_stopped_is_no_failure(memory_sim):
    run = memory_sim.scheduler.launch(Job(sleeper(1e6), retry=Retry(2)))
    memory_sim.advance(1)
    run.stop()
    assert cut_off(memory_sim) == ["stopped"]


def test_the_end_of_a_simulation_is_no_failure():
    (scheduler := Scheduler()).add_listener(listener := Recorder())
    with simulate(scheduler, datetime(2027, 3, 1)) as sim:
        scheduler.launch(sleeper(60))
        sim.advance(1)
    assert listener.events == ["launching 1"]


def test_a_mistyped_choice_is_refused():
    with pytest.raises(ValueError, match='did you mean "rerun"'):
        Job(nothing, on_interrupt="re-run")


@pytest.mark.parametrize(
    ("retry", "delay", "starts"),
    [
        (Retry(3), 120, [0, 120, 240]),
        (Retry(3, delay=7, on=OSError), 120, [0, 120, 240]),
        (Retry(3, delay=7), None, [0, 7, 14]),
        (None, 120, [0, 120, 240, 360]),
        (None, None, [0]),
    ],
)
def test_a_setback_outside_a_chain_is_tried_again_after_its_delay(sim, retry, delay, starts):
    def busy(context):
        if context.attempt < 4:
            raise Setback(delay)

    began = sim.now
    sim.scheduler.launch(Job(busy, retry=retry)).join()
    assert [(run.started - began).seconds for run in sim.runs] == starts


def test_ctrl_c_while_an_ending_is_stored_reaches_the_host(monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with Scheduler(service=ManualService()) as scheduler:
        run = scheduler.launch(nothing)
        monkeypatch.setattr(endings, "settle", interrupt)
        with pytest.raises(KeyboardInterrupt):
            scheduler.run_pending()
        scheduler.run_pending()
        assert run.status == "succeeded"
