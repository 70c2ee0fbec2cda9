"""From this folder: uvicorn fastapi_app:app"""

import asyncio
from contextlib import asynccontextmanager

from fastapi import FastAPI
from jobs import scheduler

from chainsched import JobChain


async def look_up(context):
    """Runs on the application's loop, so it can use the clients that the lifespan has opened."""
    await context.asleep(context.params.get("seconds", 0))
    return {"on_the_apps_loop": asyncio.get_running_loop() is app.state.loop}


scheduler.register(JobChain.of("lookup", look_up))


@asynccontextmanager
async def lifespan(app):
    app.state.loop = asyncio.get_running_loop()
    async with scheduler:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/users/{name}", status_code=202)
def sign_up(name: str):
    """Not async: adding an order waits for the disk, so FastAPI should call it on a thread."""
    return {"status": scheduler.orders.add("welcome", id=name, payload={"name": name}).status}


@app.post("/lookups")
async def look_up_now():
    order = await asyncio.to_thread(scheduler.orders.add, "lookup")
    return (await order).payload
