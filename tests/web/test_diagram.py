from itertools import combinations

import pytest
from playwright.sync_api import expect
from watching import nothing
from web.browsing import refresh

from chainsched import End, Fork, JobChain, Node, Wait

LONG = "reconcile_the_ledgers_of_all_european_subsidiaries"
CROSSED = """diagram => {
  const boxes = [...diagram.querySelectorAll(".node")].map((it) => it.getBoundingClientRect());
  return [...diagram.shadowRoot.querySelectorAll("[part~=line]")].filter((line) => {
    const points = Array.from({ length: 50 }, (_, n) =>
      line.getPointAtLength(line.getTotalLength() * n / 49).matrixTransform(line.getScreenCTM()));
    return points.some(({ x, y }) => boxes.some((it) =>
      it.left + 3 < x && x < it.right - 3 && it.top + 3 < y && y < it.bottom - 3));
  }).length;
}"""


def state(number):
    return f"{number}_{LONG}" if number % 3 == 0 else f"step {number}"


def tangle(size):
    def node(n):
        on = {"next_state": state(n + 1) if n < size - 3 else "done"}
        if n % 10 == 4:
            return Wait(state(n), signal="ok", timeout=60, timeout_state=state(n - 2), **on)
        if n % 10 == 6:
            return Fork(state(n), [nothing, nothing], error_state=state(n), **on)
        task = JobChain.of(f"inner-{n}", nothing) if n % 10 == 8 else nothing
        exits = {3: state(n - 5), TimeoutError: state(n - 1)} if n % 7 == 5 else {}
        return Node(state(n), task, error_state="failed", on_exit=exits, **on)

    return JobChain("tangle", [*map(node, range(size - 2)), End("done"), End("failed")])


@pytest.fixture
def show(scheduler, tab, visit):
    def show(page, size=25):
        scheduler.register(tangle(size))
        scheduler.set_node("tangle", state(17), "stop")
        scheduler.set_node("tangle", state(2), "skip")
        scheduler.orders.add("tangle", id="march", state=state(17))
        visit(page)
        expect(tab.locator("[part~=head]").first).to_be_attached()

    return show


def node(tab, number):
    return tab.locator(f'.node[data-key="{state(number)}"]')


def test_a_tangled_chain_is_readable(tab, show):
    show("chain?name=tangle")
    expect(tab.locator(".node b")).to_have_text([*map(state, range(23)), "done", "failed"])
    for number, words in [
        (0, "error → failed"),
        (2, "skipped"),
        (4, "wait"),
        (6, "fork no orders error → itself"),
        (8, "chain inner-8"),
        (17, "stopped 1 waiting"),
    ]:
        expect(node(tab, number)).to_contain_text(words)
    parts = tab.locator(".diagram > [slot]:not(:empty)")
    assert {"timeout", "exit 3", "TimeoutError"} <= set(parts.all_inner_texts())
    assert parts.evaluate_all("all => all.every((it) => it.scrollWidth <= it.clientWidth)")
    boxes = parts.evaluate_all("all => all.map((it) => it.getBoundingClientRect().toJSON())")
    for a, b in combinations(boxes, 2):
        is_beside = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
    assert tab.locator(".diagram").evaluate(CROSSED) == 0
    assert tab.locator("[part=frame]").evaluate("it => it.scrollWidth == it.clientWidth")
    tab.get_by_role("button", name="Fit").click()
    for end in (node(tab, 0), tab.locator(".node.end").last):
        expect(end).to_be_in_viewport(ratio=0.99)


def test_a_phone_shows_an_orders_node_among_200_and_follows_it(scheduler, tab, show):
    tab.set_viewport_size({"width": 360, "height": 740})
    show("order?chain=tangle&id=march", 200)
    expect(node(tab, 17)).to_be_in_viewport(ratio=0.99)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    scheduler.orders.get("tangle", "march").move(state(154))
    refresh(tab)
    expect(node(tab, 154)).to_have_attribute("aria-current", "step")
    expect(node(tab, 154)).to_be_in_viewport(ratio=0.99)


def test_mouse_keys_and_fingers_set_a_view_that_outlasts_updates(scheduler, tab, show):
    def becomes(condition):
        tab.wait_for_function(
            f"([node, old]) => (now => {condition})(node.getBoundingClientRect())",
            arg=[second.element_handle(), box],
        )
        return second.bounding_box()

    show("chain?name=tangle")
    second, url = node(tab, 1), tab.url
    second.hover()
    box = second.bounding_box()
    tab.mouse.down()
    tab.mouse.move(box["x"] + 60, box["y"] - 30, steps=5)
    tab.mouse.up()
    box = becomes("now.y < old.y - 40")
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -100)
    tab.keyboard.up("Control")
    box = becomes("now.width > old.width * 1.2")
    tab.keyboard.press("-")
    box = becomes("now.width < old.width / 1.2")
    tab.keyboard.press("ArrowDown")
    box = becomes("now.y < old.y - 38")
    screen = tab.context.new_cdp_session(tab)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})
    for kind, places in [("Start", (600, 700)), ("Move", (570, 730)), ("End", ())]:
        fingers = [{"x": x, "y": 300} for x in places]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    box = becomes("now.width > old.width * 1.2")

    scheduler.orders.add("tangle", state=state(17))
    refresh(tab)
    expect(node(tab, 17)).to_contain_text("2 waiting")
    assert second.bounding_box() == pytest.approx(box, abs=2)
    tab.locator(".diagram").evaluate("it => it.remove()")  # as when the page around it changes
    refresh(tab)
    expect(tab.locator("[part~=head]").first).to_be_attached()
    assert second.bounding_box() == pytest.approx(box, abs=2)
    assert tab.url == url  # the drag began on a link
    with tab.expect_navigation(url="**/orders?*"):
        node(tab, 3).click()


def test_a_short_chain_is_one_row_whatever_its_names(scheduler, tab, visit):
    names = ["__proto__", "<i>a_</i>&amp;", "constructor"]
    scheduler.register(JobChain("odd", [Node(name, nothing) for name in names]))
    visit("chains")
    expect(tab.locator("[part~=head]")).to_have_count(2)
    expect(tab.locator(".node b")).to_have_text(names)
    assert len({it.bounding_box()["y"] for it in tab.locator(".node").all()}) == 1
