"""Tasks in a module that worker processes can import."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from decimal import Decimal
from pathlib import Path

from chainsched.tasks.errors import Setback, Skip


class Awkward(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")


def pid():
    return os.getpid()


async def double(number):
    await asyncio.sleep(0)
    return 2 * number


def facts(context):
    return context.params, context.due, context.attempt, context.executor.id, context.key


def day(context):
    return context.date


def talk(context):
    context.report(0.5, "half")
    context.log.debug("own %s", "words")
    logging.getLogger("app").warning("shared %s", "words", extra={"lock": threading.Lock()})


def divide():
    return 1 / 0


def raise_awkward():
    raise Awkward(7, "no luck")


def return_lock():
    return threading.Lock()


def skip():
    raise Skip("nothing to do")


def use_scheduler(context):
    return context.scheduler


def stamp(context):
    context.payload["seen"] = [context.order.chain, context.order.id, context.order.state]


def set_back_once(context):
    marker = context.params["marker"]
    if not marker.exists():
        marker.touch()
        raise Setback(0)


def exit_with(code):
    os._exit(code)


def tick(context):
    while not context.is_stopped:
        context.report(message=context.executor.status)
        time.sleep(0.005)


def doze(context):
    context.report(message=str(os.getpid()))
    context.sleep(600)


async def await_forever(context):
    context.report(message=str(os.getpid()))
    await asyncio.Event().wait()


def hog(context):
    """Start a child, and then never let go of the GIL."""
    child = subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(600)"])
    context.report(message=f"{os.getpid()} {child.pid}")
    time.sleep(0.05)
    return sum(range(10**15))


def wait_for(context, path):
    context.report(message=str(os.getpid()))
    while not path.exists():
        time.sleep(0.005)


def finish_on_term(context):
    asked = []
    signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
    context.report(message=str(os.getpid()))
    while not asked:
        time.sleep(0.005)
    return "finished"


def log_in(password):
    logging.getLogger("app.login").warning("%r logs in with %s", Path("/me"), password)
    logging.getLogger("app.login").warning("it costs %.1f", Decimal(2))
    logging.getLogger("app.muted").warning("with %s", password)


def use_own_pool():
    import multiprocessing

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(abs, (-1,))
