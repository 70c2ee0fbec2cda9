"""Small programs for tests to run, which any system's shell can start: `line("say a", "exit 3")`.

They write bytes, so that a line ends in the same way everywhere.
"""

import os
import subprocess
import sys
import time


def line(*steps):
    """Return a command line that takes the steps, each a function below and its words."""
    return f'"{sys.executable}" -S "{__file__}" ' + " ".join(f'"{step}"' for step in steps)


ECHO = [sys.executable, "-S", __file__, "--"]
"""A program that says the arguments that follow, joined by `|`."""


def process(*steps, more=""):
    """Return SOS's element for a program that takes the steps."""
    words = " ".join(f"'{it}'" for it in (__file__, *steps))
    return f'<process file="{sys.executable}" param="-S {words}">{more}</process>'


def echoing(words):
    """Return SOS's element for `ECHO`."""
    return f"""<process file="{sys.executable}" param="-S '{__file__}' -- {words}"/>"""


def variable(name):
    """Return how the system's shell is asked for a variable."""
    return f"%{name}%" if sys.platform == "win32" else f"${name}"


def say(*words):
    os.write(1, " ".join(words).encode() + b"\n")


def warn(*words):
    os.write(2, " ".join(words).encode() + b"\n")


def pid():
    say(str(os.getpid()))


def show(*names):
    say(*(os.environ.get(name, "") for name in names))


def count(last, descriptor="1"):
    with open(int(descriptor), "wb", closefd=False) as stream:
        stream.writelines(b"%d\n" % number for number in range(1, int(last) + 1))


def cat():
    while data := os.read(0, 1 << 16):
        os.write(1, data)


def write(path, *words, mode="wb"):
    with open(path, mode) as file:
        file.write(" ".join(words).encode() + b"\n")


def append(path, *words):
    write(path, *words, mode="ab")


def move(source, target):
    os.replace(source, target)


def until(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def read(path):
    """End with the code that the file holds."""
    with open(path) as file:
        exit(file.read())


def sleep():
    time.sleep(600)


def spawn(*steps):
    """Start a child that takes the steps, whose words are joined by colons, and say its pid."""
    steps = [step.replace(":", " ") for step in steps]
    say(str(subprocess.Popen([sys.executable, "-S", __file__, *steps], stdout=1, stderr=2).pid))


def exit(code):
    sys.exit(int(code))


if __name__ == "__main__":
    if sys.platform == "win32":
        import msvcrt

        for descriptor in range(3):
            msvcrt.setmode(descriptor, os.O_BINARY)
    if sys.argv[1:2] == ["--"]:
        say("|".join(sys.argv[2:]))
    else:
        for name, *words in map(str.split, sys.argv[1:]):
            globals()[name](*words)
