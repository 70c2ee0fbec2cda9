"""The dashboard of a process that runs nothing, over members that are processes of their own."""

import pytest
from playwright.sync_api import expect
from stores.sites import Site
from web.browsing import confirm, follow, press, status, toast

from chainsched.operations import Operations


@pytest.fixture
def site(postgres, tmp_path):
    with Site(postgres.new_dsn(), tmp_path) as site:
        yield site


@pytest.fixture
def scheduler(site):
    return site.client


def test_a_killed_members_run_goes_on_in_another_and_is_steered_there(site, tab, visit):
    members = {it.pid: it for it in site.members(3, "hold", lease=2)}
    id = next(iter(members.values()))("scheduler.launch('hold').id")
    [first] = site.began()
    visit()
    listed = tab.locator("[data-key=members] .row")
    expect(listed).to_have_count(3)
    follow(tab, f"Run {id}")
    expect(tab.locator(".log")).to_contain_text(f"held by {first['pid']}")

    members[first["pid"]].kill()
    _, second = site.began(2)
    expect(tab.locator(".attempt .badge")).to_have_text(["Interrupted", "Running"])
    cut_off = Operations(site.client).history(outcome="interrupted")["runs"]
    assert [run["seconds"] for run in cut_off] == [None]
    expect(tab.locator(".log").last).to_contain_text(f"held by {second['pid']}")
    press(tab, "Stop run")
    confirm(tab)
    toast(tab).to_have_class("changed")
    status(tab).to_have_text("Stopped")
    expect(tab.locator(".trail")).to_contain_text("Stop run by the operator token")
    follow(tab, "Overview")
    expect(listed).to_have_count(2)
    expect(listed.filter(has_text=f"process {first['pid']},")).to_have_count(0)
