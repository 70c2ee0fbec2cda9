import html
import mimetypes
import re
from datetime import datetime, timedelta
from itertools import count

import pytest
from watching import boom, flaky, nothing, sleeper

from chainsched import End, Fork, Job, JobChain, Node, Retry, Scheduler, Wait
from chainsched import _pacing as pacing


def text_of(answer):
    assert answer.status_code == 200, answer.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", answer.text)).split())


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("/", "Nothing is running"),
        ("/entries", "Nothing is scheduled yet"),
        ("/entries?search=x", "No entry matches"),
        ("/timeline", "Nothing in this span"),
        ("/runs", "Nothing has run yet"),
        ("/runs?offset=10001", "To the first page"),
        ("/entries?offset=50", "To the first page"),
        ("/runs?outcome=faild", "not one of"),
        ("/orders?chain=elt", "There is no chain"),
        ("/runs?day=yesterday", "Day must be a date"),
        ("/runs?day=2027-03-01&since=2027-03-01", "not both"),
        ("/timeline?hours=168", "Nothing in this span"),
        ("/jobs", "No jobs yet"),
        ("/failures", "No failure is left"),
        ("/audit", "Nobody has acted yet"),
        ("/audit?order=march", "needs its chain"),
        ("/search", "Type a part of"),
        ("/search?search=%00", "printable text"),
        ("/chains", "No chains yet"),
        ("/orders", "No orders yet"),
        ("/orders?status=failed&chain=", "No order matches"),
    ],
)
def test_an_empty_page_says_why(client_of, page, words):
    text = text_of(client_of(Scheduler()).get(page))
    assert words in text and "None" not in text


def test_every_link_of_a_busy_scheduler_leads_to_a_page(sim, client_of):
    scheduler, slow = sim.scheduler, sleeper(9000)
    inner = JobChain.of("inner", slow)
    scheduler.register(
        JobChain("forked", [Fork("both", [slow, boom]), End("done")]),
        JobChain("outer", [Node("nested", inner)]),
    )
    scheduler.schedule("0 * * * *", slow, id="slow")
    scheduler.schedule("0 * * * *", Job(flaky(1), retry=Retry(attempts=2)), id="flaky")
    scheduler.schedule("0 * * * *", JobChain.of("quick", boom), id="chained")
    scheduler.schedule("0 2 * * *", "forked", id="forking")
    scheduler.schedule(sim.now + timedelta(hours=1), "outer", id="once")
    scheduler.launch(Job(boom, name="fragile", stop_on_error=True))
    scheduler.register(nothing)
    scheduler.launch(nothing, at=sim.now + timedelta(days=1)).stop()
    sim.advance(hours=2, minutes=1)
    client, links = client_of(scheduler), ["/"]
    for link in links:
        answer = client.get(link)
        answer = client.get(answer.location) if answer.location else answer
        assert answer.status_code == 200, link
        found = map(html.unescape, re.findall(r'<a [^>]*href="(/[^"]*)"', answer.text))
        links += set(found) - set(links)
    assert len(links) > 25


def test_another_members_work_is_shown_and_steered(open_store, client_of, simulation):
    sim = simulation(Scheduler(), store=open_store())
    sim.scheduler.schedule("0 0 1 1 *", nothing, id="yearly")
    sim.scheduler.orders.add(JobChain.of("etl", boom), id="march").wait()
    client = client_of(Scheduler(store=open_store()))
    assert "boom 1 failed" in text_of(client.get("/chains"))
    assert "Heartbeat" in text_of(client.get("/"))
    client.post("/api/pause", json={"id": "yearly"})
    assert sim.scheduler.get("yearly").paused


def test_an_entrys_page_explains_a_time(memory_sim, client_of):
    memory_sim.scheduler.pause(memory_sim.scheduler.schedule("0 3 * * *", nothing, id="report"))
    memory_sim.advance(days=2)
    text = text_of(client_of(memory_sim.scheduler).get("/entry?id=report&at=2027-03-01T03:00"))
    assert "The run due at 2027-03-01 03:00:00+01:00 was skipped" in text


def test_long_lists_come_in_pages_and_the_timeline_narrows(memory_sim, client_of):
    for number in range(120):
        memory_sim.scheduler.schedule("0 * * * *", nothing, id=f"job-{number:03}")
    memory_sim.advance(hours=3)
    client = client_of(memory_sim.scheduler)
    text = text_of(client.get("/entries?offset=50"))
    assert "job-050" in text and "job-100" not in text and "100 of 120 Previous Next" in text
    assert "400 runs nearest to now. Left out: 90 more" in text_of(client.get("/timeline"))


@pytest.mark.parametrize("query", ["", "?until=2027-03-02T00:00"])
def test_paging_through_the_history_skips_no_run(sim, client_of, query):
    ids = {sim.scheduler.schedule("0 1 * * *", nothing, id=f"job-{n}") for n in range(120)}
    sim.advance(hours=2)
    client, seen, links = client_of(sim.scheduler), [], [query]
    for link in links:
        text = client.get(f"/runs{html.unescape(link)}").text
        seen += re.findall(r">(job-\d+)<", text)
        links += re.findall(r'href="([^"]*)">Next<', text)
    assert sorted(seen) == sorted(ids)


def test_the_timeline_lists_each_entrys_next_run_once(memory_sim, client_of):
    memory_sim.scheduler.schedule("* * * * *", nothing, id="tick")
    memory_sim.scheduler.schedule("0 1 * * *", nothing, id="report")
    listed = text_of(client_of(memory_sim.scheduler).get("/timeline")).partition("Up next")[2]
    assert listed.count("tick") == listed.count("report") == 1


def test_a_long_page_lets_other_threads_run_all_along(memory_sim, client_of, monkeypatch):
    for number in range(50):
        memory_sim.scheduler.schedule("0 * * * *", nothing, id=f"job-{number}")
    pauses, client = [], client_of(memory_sim.scheduler)
    monkeypatch.setattr(pacing, "_turn", pacing._Turn())
    monkeypatch.setattr(pacing, "perf_counter", count().__next__)
    monkeypatch.setattr(pacing, "sleep", pauses.append)
    client.get("/api/entries")
    for_the_data = len(pauses)
    client.get("/entries")
    assert for_the_data >= 50 and len(pauses) - 2 * for_the_data >= 50


@pytest.mark.parametrize(
    ("page", "status", "words"),
    [
        ("/entry?id=gone", 404, "gone"),
        ("/job?name=gone", 404, "gone"),
        ("/?hours=2", 400, "must be one of"),
        ("/entry", 400, "lacks its"),
        ("/run?id=x", 404, "No run with the id"),
        ("/entries?offset=many", 400, "must be a whole number"),
        ("/timeline?hours=2", 400, "must be one of"),
        ("/api/pause?id=a", 405, "needs a POST"),
        ("/api/helth", 404, "did you mean"),
        ("/api/orders?status=fine", 400, "not one of"),
        ("/api/entries?colour=red", 400, "colour"),
    ],
)
def test_a_wrong_address_is_explained(client_of, page, status, words):
    answer = client_of(Scheduler()).get(page)
    assert answer.status_code == status and words in answer.text
    assert answer.is_json == page.startswith("/api")


@pytest.mark.parametrize("body", ["[]", "{", "[" * 100_000], ids=["list", "broken", "deep"])
def test_a_body_must_be_a_json_object(client_of, body):
    answer = client_of(Scheduler()).post("/api/pause", data=body, content_type="application/json")
    assert (answer.status_code, answer.json["error"]["kind"]) == (400, "bad_input")


def test_a_run_has_a_page_before_it_begins(memory_sim, client_of):
    scheduler = memory_sim.scheduler
    run = scheduler.launch(nothing, at=scheduler.now() + timedelta(hours=1))
    text = text_of(client_of(scheduler).get(f"/run?id={run.id}"))
    assert f"waiting run {run.id} of watching.nothing" in text.lower() and "not begun" in text


def test_a_wait_is_drawn_with_its_timeout_and_its_order_says_what_it_waits_for(
    memory_sim, client_of
):
    nodes = [
        Wait("ask", signal="confirmed", timeout=60, timeout_state="remind", next_state="done"),
        Node("remind", nothing, next_state="ask"),
        End("done"),
    ]
    memory_sim.scheduler.orders.add(JobChain("deal", nodes), id="a", date="2027-02-26")
    memory_sim.advance(90)
    client = client_of(memory_sim.scheduler)
    for page in ("/chains", "/chain?name=deal", "/order?chain=deal&id=a"):
        text = text_of(client.get(page))
        assert "ask wait" in text and "timeout" in text
    assert "confirmed" in text and "Date 2027-02-26" in text


def test_the_overview_says_when_a_pause_ends(memory_sim, client_of):
    memory_sim.scheduler.pause_all(until=memory_sim.now + timedelta(hours=6))
    assert "until 06:00:00" in text_of(client_of(memory_sim.scheduler).get("/"))


def test_a_week_of_many_entries_is_summed_up_and_says_that_it_is_an_estimate(memory_sim, client_of):
    scheduler, job = memory_sim.scheduler, Job(nothing, name="report")
    client = client_of(scheduler)
    scheduler.schedule("30 0 * * *", Job(boom, name="export"))
    memory_sim.advance(hours=1)
    text = text_of(client.get("/timeline?hours=168"))
    assert "export 1 ran, 1 failed, 7 ahead" in text and "estimate" not in text
    for number in range(5000):
        scheduler.schedule(f"{number % 60} 12 * * *", job, id=f"report-{number}")
    text = text_of(client.get("/timeline?hours=168"))
    [due] = re.findall(r"report 0 ran, 0 failed, about (\S+) ahead", text)
    assert "an estimate" in text and int(due.replace(",", "")) == pytest.approx(35_000, rel=0.01)


def test_the_timelines_days_are_named_once_when_the_clocks_go_back(simulation, client_of):
    sim = simulation(Scheduler(timezone="Europe/Berlin"), datetime(2027, 10, 31))
    sim.scheduler.schedule("0 3 * * *", nothing)
    text = text_of(client_of(sim.scheduler).get("/timeline?hours=24"))
    assert "18:00 Sun 31 06:00 12:00 18:00" in text


def test_a_reader_is_offered_no_action_on_any_page(memory_sim, client_of):
    scheduler = memory_sim.scheduler
    scheduler.schedule("0 * * * *", Job(boom, name="export", stop_on_error=True), id="hourly")
    scheduler.register(Job(nothing, name="export-all"))
    waiting = scheduler.launch("export-all", at=memory_sim.now + timedelta(days=1))
    memory_sim.advance(hours=1)
    scheduler.reschedule("hourly", "0 3 * * *")
    [failure] = scheduler.history.failures()
    pages = ["/", "/failures", "/entries", "/entry?id=hourly", "/jobs", "/job?name=export-all"]
    for page in (*pages, "/runs", f"/run?id={failure.id}", f"/run?id={waiting.id}"):
        assert "data-operation" in client_of(scheduler).get(page).text, page
        answer = client_of(scheduler, "read_token").get(page)
        assert answer.status_code == 200 and not re.search("data-operation|panel", answer.text)


def test_no_failing_or_stopped_job_is_out_of_reach_among_many(memory_sim, client_of):
    for number in range(60):
        memory_sim.scheduler.launch(Job(boom, name=f"job-{number:02}", stop_on_error=True))
        memory_sim.advance(1)
    client = client_of(memory_sim.scheduler)
    text = text_of(client.get("/"))
    assert "And 57 more stopped jobs" in text and "And 50 more jobs or chains" in text
    assert "job-00 1 failure" in text_of(client.get("/attention?offset=50"))


def test_a_script_is_served_as_one_whatever_the_system_calls_it(scheduler, client_of, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda _: ("text/plain", None))
    with client_of(scheduler).get("/static/dashboard.js") as answer:
        assert answer.content_type == "text/javascript; charset=utf-8"


def test_an_entry_for_the_year_9000_is_shown(scheduler, client_of):
    scheduler.schedule(datetime(9000, 1, 1), nothing, id="parked")
    assert "parked" in text_of(client_of(scheduler).get("/entries"))
