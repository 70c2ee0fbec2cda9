"""One database, with the processes and schedulers that a test runs on it."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta

import mysql_server
import psycopg
import pymysql
from relay import Relay
from stores import program
from watching import WAIT, eventually

FULL = os.environ.get("CHAINSCHED_CHAOS") == "1"


def size(usual, full):
    """`nox -s chaos` has the time for the second."""
    return full if FULL else usual


class RemoteError(Exception):
    pass


class Process:
    """`program.py`, running. Call it with an expression, to have that evaluated there."""

    def __init__(self, site, options):
        command = [sys.executable, program.__file__, site.target, site.desk.folder]
        self.popen = subprocess.Popen(
            [*command, json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self.popen.pid

    def send(self, expression):
        print(expression, file=self.popen.stdin, flush=True)

    def answer(self):
        answer = json.loads(self.popen.stdout.readline() or '{"error": "the process has ended"}')
        if "error" in answer:
            raise RemoteError(answer["error"])
        return answer["value"]

    def __call__(self, expression):
        self.send(expression)
        return self.answer()

    def problems(self):
        return self("scheduler.health().problems")

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def kill(self):
        with self.popen:
            self.popen.kill()


def ask_all(processes, expression):
    """Have them do it at the same time."""
    for process in processes:
        process.send(expression)
    return [process.answer() for process in processes]


class Site(ExitStack):
    def __init__(self, target, folder):
        super().__init__()
        self.target = str(target)
        self.is_postgres = self.target.startswith("postgresql:")
        self.is_mysql = self.target.startswith("mysql:")
        self.is_sqlite = not (self.is_postgres or self.is_mysql)
        self.desk = program.Desk(folder)
        self.client = self.scheduler()
        """Never started, and knows no job."""

    def store(self, **options):
        return self.enter_context(closing(program.store_at(self.target, **options)))

    def through(self, dsn):
        """Return the same site as it is reached by another way."""
        return self.enter_context(Site(dsn, self.desk.folder))

    def far_away(self, round_trip=0.0):
        """Return a relay, and the site behind it."""
        relay = self.enter_context(Relay(self.target, round_trip))
        return relay, self.through(relay.dsn)

    @staticmethod
    def ticking(scheduler):
        """Return a check that an unrelated entry of a started scheduler goes on running."""
        ticks = threading.Semaphore(0)
        scheduler.schedule(timedelta(seconds=0.1), lambda: ticks.release(), id="the tick")

        def goes_on():
            while ticks.acquire(blocking=False):
                pass
            return all(ticks.acquire(timeout=WAIT) for _ in range(3))

        return goes_on

    def scheduler(self, *knows, workers=program.WORKERS, **options):
        """Return a scheduler in the test's own process."""
        scheduler = program.build(self.store(**options), self.desk, knows, workers)
        self.callback(scheduler.stop, grace=0, timeout=20)
        return scheduler

    def process(self, *knows, **options):
        process = Process(self, {"knows": knows, **options})
        self.callback(process.kill)
        return process

    def member(self, *knows, **options):
        return self.members(1, *knows, **options)[0]

    def members(self, number, *knows, **options):
        processes = [self.process(*knows, **options) for _ in range(number)]
        ask_all(processes, "scheduler.start()")
        return processes

    def began(self, number=1, **wanted):
        """Wait until so many tasks have begun, and return what they wrote down."""
        eventually(lambda: len(self.desk.events("begin", **wanted)) >= number)
        return self.desk.events("begin", **wanted)

    def connect(self):
        """Return a connection as an application would make it."""
        connect = psycopg.connect if self.is_postgres else sqlite3.connect
        connect = mysql_server.connect if self.is_mysql else connect
        return self.enter_context(closing(connect(self.target)))

    def sql(self, statement):
        if self.is_mysql:
            return mysql_server.sql(self.target, statement)
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            connection.commit()
            return rows

    def blocked(self):
        """Count the server's sessions that wait for a row."""
        if self.is_postgres:
            return self.sql("SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0]
        return int(self.sql("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_current_waits'")[0][1])

    def has_writers(self):
        if self.is_postgres:
            return self.sql("SELECT 1 FROM pg_stat_activity WHERE backend_xid IS NOT NULL")
        [(*_, status)] = self.sql("SHOW ENGINE INNODB STATUS")
        return re.search(r"[1-9]\d* row lock", status.partition("LIST OF TRANSACTIONS")[2])

    def drop_connections(self):
        """Have the server end the stores' connections."""
        if self.is_postgres:
            ours = "FROM pg_stat_activity WHERE application_name LIKE 'chainsched%'"
            self.sql(f"SELECT pg_terminate_backend(pid, 5000) {ours}")
            return
        ours = "FROM information_schema.processlist WHERE db = database() AND id <> connection_id()"
        for (id,) in self.sql(f"SELECT id {ours}"):
            with suppress(pymysql.OperationalError):  # it has ended by itself
                self.sql(f"KILL {id}")

    @contextmanager
    def write_lock(self):
        with closing(program.Open(self.store(lease=3600))), closing(self.connect()) as connection:
            if self.is_postgres:  # where an add does not wait for other writers
                connection.execute("LOCK chainsched_work IN EXCLUSIVE MODE")
            elif self.is_mysql:
                connection.execute("LOCK TABLES chainsched_work READ")
            yield

    def freeze_between_writes(self, process):
        with closing(program.Open(self.store())):
            process.freeze()


def outcomes(runs):
    return [run.outcome for run in runs]


def most_at_once(events):
    running = most = 0
    for event in events:
        running += 1 if event["event"] == "begin" else -1
        most = max(most, running)
    return most
