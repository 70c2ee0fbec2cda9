"""The pytest fixture, which is registered by entry point."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from chainsched.testing.simulation import Simulation, simulate


@pytest.fixture
def simulation() -> Iterator[Callable[..., Simulation]]:
    """Call it as you would `simulate`, without the `with`; it ends with the test."""
    with ExitStack() as stack:

        def begin(*args: Any, **options: Any) -> Simulation:
            return stack.enter_context(simulate(*args, **options))

        yield begin
