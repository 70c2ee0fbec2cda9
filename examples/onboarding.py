"""An onboarding that waits for a webhook and reminds every three days, and its simulated test."""

from datetime import datetime, timedelta

from chainsched import End, JobChain, Node, Scheduler, Wait
from chainsched.testing import simulate

PATIENCE = timedelta(days=3)
outbox = []


def welcome(context):
    outbox.append(f"Welcome, {context.order.id}! Please confirm your address.")


def remind(context):
    outbox.append(f"{context.order.id}, you have yet to confirm your address.")


def activate(context):
    outbox.append(f"{context.order.id} is on the {context.payload['answer']['plan']} plan.")


nodes = [
    Node("welcome", welcome),
    Wait("confirm", signal="confirmed", into="answer", timeout=PATIENCE, timeout_state="remind"),
    Node("activate", activate, next_state="done"),
    Node("remind", remind, next_state="confirm"),
    End("done"),
]
scheduler = Scheduler()
scheduler.register(JobChain("onboarding", nodes))


def sign_up(user):
    return scheduler.orders.add("onboarding", id=user, payload={})


def webhook(event):
    """Providers deliver at least once. The event's id tells a repeat, which does nothing."""
    order = scheduler.orders.get("onboarding", event["user"])
    order.signal("confirmed", {"plan": event["plan"]}, id=event["id"])


def test_a_slow_user_is_reminded_twice_and_activated_once():
    event = {"id": "evt-1", "user": "ada", "plan": "pro"}
    with simulate(scheduler, start=datetime(2027, 3, 1)) as sim:
        order = sign_up("ada")
        sim.advance(days=7)
        for _ in range(2):
            webhook(event)
            sim.advance(days=7)
        assert order.refresh().status == "succeeded"
    assert outbox == [
        "Welcome, ada! Please confirm your address.",
        *["ada, you have yet to confirm your address."] * 2,
        "ada is on the pro plan.",
    ]


if __name__ == "__main__":
    test_a_slow_user_is_reminded_twice_and_activated_once()
    print(*outbox, sep="\n")
