"""From this folder: gunicorn flask_app:app"""

from flask import Flask, abort
from jobs import scheduler

app = Flask(__name__)


@app.post("/users/<name>")
def sign_up(name):
    # With an id, a request that is sent twice adds one order.
    order = scheduler.orders.add("welcome", id=name, payload={"name": name})
    return {"status": order.status}, 202


@app.get("/users/<name>")
def progress(name):
    try:
        return {"status": scheduler.orders.get("welcome", name).status}
    except KeyError:
        abort(404)


@app.get("/health")
def health():
    health = scheduler.health()
    return {"problems": health.problems}, 200 if health.ok else 503
