"""Print the benchmarks as a Markdown table: all of them, or those named, as in `engine.bursts`."""

import sys
from importlib import import_module

MODULES = [
    "triggers",
    "engine",
    "jobs",
    "chains",
    "stores",
    "fleet",
    "limits",
    "application",
    "interfaces",
    "config",
    "cli",
    "web",
]


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def verdict(row, wanted):
    return f"{figure(wanted)}x{', missed' * (row.advantage < wanted)}"


def main(names):
    print("| Work | chainsched | Compared with | Advantage | Target |\n|---|---|---|---|---|")
    missed = 0
    for name in names or MODULES:
        module, _, function = name.partition(".")
        for row in getattr(import_module(f"benchmarks.{module}"), function or "rows")():
            missed += row.advantage < row.target
            goal = f"; goal {verdict(row, row.goal)}" if row.goal else ""
            print(
                f"| {row.work} | {figure(row.ours)} {row.unit} "
                f"| {row.peer_name}: {figure(row.peer)} | {figure(row.advantage)}x "
                f"| {verdict(row, row.target)}{goal} |",
                flush=True,
            )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
