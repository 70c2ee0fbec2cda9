"""`--all`: doing one thing to every order that matches, a slice at a time."""

from argparse import Namespace

from chainsched.cli.acting import Operator, confirm, picked
from chainsched.cli.output import complain, remark, show


def steer_all(options: Namespace) -> None:
    store, wanted = Operator.of(options), picked(options, "action chain status state search")
    plan = store.steer_orders(**wanted, cursor=options.cursor, dry_run=True)
    if options.dry_run or not plan["count"]:
        show(options, plan, lambda _: [plan["message"]])
        return
    confirm(options, plan["message"])
    # The cursor leaves out the orders that have come since they were counted.
    cursor, parts = plan["cursor"], []
    try:
        while cursor:
            parts.append(store.act("steer_orders", **wanted, cursor=cursor))
            if cursor := parts[-1]["cursor"]:
                remark(f"{sum(it['seen'] for it in parts):,} of {plan['count']:,}...")
    finally:
        if parts:
            told = [it["message"] for it in parts if it["changed"]] or [parts[-1]["message"]]
            count = sum(it["count"] for it in parts)
            data = {"count": count, "cursor": cursor, "changed": count > 0}
            show(options, {**data, "message": " ".join(told)}, lambda _: told)
        if cursor:
            complain(f"it was cut off; to go on, repeat the command with --cursor {cursor}")
