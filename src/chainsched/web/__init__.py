"""The dashboard and its JSON API."""

try:
    from chainsched.web.dashboard import Dashboard
    from chainsched.web.server import Server, serve
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'the dashboard needs an extra ({error}): pip install "chainsched[web]"'
    ) from error

__all__ = ["Dashboard", "Server", "serve"]
