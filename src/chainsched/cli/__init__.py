"""The `chainsched` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import chainsched
from chainsched.cli.advice import reworded
from chainsched.cli.arguments import parser
from chainsched.cli.output import Mistake, complain, discard_output, has_no_reader
from chainsched.operations import OperationError


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0, or 1 if there is a problem. A command line that cannot be read exits with 2."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115  started with it closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser().parse_args(argv)
    # Each command loads only its own module, so that it starts quickly.
    module, function = options.command.split(":")
    try:
        code = getattr(import_module(f"chainsched.cli.{module}"), function)(options)
        sys.stdout.flush()
    except OSError as error:
        if not has_no_reader(error):
            raise
        discard_output(sys.stdout)  # as with `| head`; Python would complain again when it exits
        return 141
    except KeyboardInterrupt:
        return 130
    except Mistake as error:
        complain(*error.args)
        return 1
    except (OperationError, chainsched.StoreError) as error:
        complain(*(reworded(str(line)) for line in error.args))
        return 1
    return code or 0
