"""The pytest fixture, which is registered by entry point."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from chainsched.testing import Simulation


@pytest.fixture
def simulation() -> Iterator[Callable[..., "Simulation"]]:
    """Call it as you would `simulate`, without the `with`; it ends with the test."""
    # Not at the top, where every run of pytest in this environment would pay for it.
    from chainsched.testing import simulate

    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(simulate(*args, **options))
