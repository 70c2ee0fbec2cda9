"""The tables, and the steps that bring an older store up to date.

Columns exist for what is searched by; the rest of a record is JSON in `data`.
"""

from collections.abc import Mapping

from chainsched.stores.base import StoreError
from chainsched.stores.sql import second_version

_FIRST = """
CREATE TABLE chainsched_work (
    id {id} PRIMARY KEY, queue {text} NOT NULL, status {text} NOT NULL, rank INTEGER NOT NULL,
    ready_at {time}, line {text}, entry {text}, tied INTEGER, chain {text}, key {text},
    state {text}, parent BIGINT, ended {time}, payload TEXT, data TEXT NOT NULL);
CREATE INDEX chainsched_ready ON chainsched_work (queue, rank, id) WHERE status = 'ready';
CREATE INDEX chainsched_delayed ON chainsched_work (ready_at) WHERE ready_at IS NOT NULL;
CREATE INDEX chainsched_lines ON chainsched_work (line, rank, id) WHERE line IS NOT NULL;
CREATE INDEX chainsched_active ON chainsched_work (entry, id) WHERE entry IS NOT NULL;
CREATE INDEX chainsched_tied ON chainsched_work (tied) WHERE tied IS NOT NULL;
CREATE UNIQUE INDEX chainsched_keys ON chainsched_work (chain, key) WHERE chain IS NOT NULL;
CREATE INDEX chainsched_orders ON chainsched_work (chain, status, state, id)
    WHERE chain IS NOT NULL;
CREATE INDEX chainsched_branches ON chainsched_work (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX chainsched_ended ON chainsched_work (ended) WHERE ended IS NOT NULL;

CREATE TABLE chainsched_holds (
    resource {text}, work BIGINT, exclusive INTEGER NOT NULL, PRIMARY KEY (resource, work));

CREATE TABLE chainsched_entries (
    id {text} PRIMARY KEY, name {text} NOT NULL, next_due {time}, wake {time}, last_due {time},
    revision BIGINT, data TEXT NOT NULL);
CREATE INDEX chainsched_coming ON chainsched_entries (next_due) WHERE next_due IS NOT NULL;
CREATE INDEX chainsched_waking ON chainsched_entries (name, wake) WHERE wake IS NOT NULL;
CREATE INDEX chainsched_fired ON chainsched_entries (last_due) WHERE last_due IS NOT NULL;
CREATE INDEX chainsched_revised ON chainsched_entries (revision) WHERE revision IS NOT NULL;

CREATE TABLE chainsched_runs (
    seq {serial}, work BIGINT NOT NULL, entry {text}, name {text} NOT NULL, due {time} NOT NULL,
    ended {time} NOT NULL, outcome {text} NOT NULL, data TEXT NOT NULL, log {bytes});
CREATE INDEX chainsched_runs_work ON chainsched_runs (work, seq);
CREATE INDEX chainsched_runs_entry ON chainsched_runs (entry, seq);
CREATE INDEX chainsched_runs_entry_due ON chainsched_runs (entry, due);
CREATE INDEX chainsched_runs_name ON chainsched_runs (name, seq);
CREATE INDEX chainsched_runs_outcome ON chainsched_runs (outcome, seq);
CREATE INDEX chainsched_runs_name_due ON chainsched_runs (name, due);
CREATE INDEX chainsched_runs_outcome_due ON chainsched_runs (outcome, due);
CREATE INDEX chainsched_runs_due ON chainsched_runs (due);

CREATE TABLE chainsched_steps (
    seq {serial}, root BIGINT NOT NULL, data TEXT NOT NULL, log {bytes});
CREATE INDEX chainsched_steps_root ON chainsched_steps (root, seq);

CREATE TABLE chainsched_notes (
    scope {text}, key {text}, value TEXT NOT NULL, PRIMARY KEY (scope, key));
CREATE TABLE chainsched_members (id {text} PRIMARY KEY, data TEXT NOT NULL);
CREATE TABLE chainsched_schema (version INTEGER NOT NULL);
INSERT INTO chainsched_schema VALUES (0)
"""

# A process of version 1 checks the version in each transaction, but not when it adds an order. That
# statement names the old index of keys, and so it fails too.
_SECOND = """
{second};
ALTER TABLE chainsched_schema ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE chainsched_schema ADD COLUMN marks BIGINT NOT NULL DEFAULT 0;
ALTER TABLE chainsched_work ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE chainsched_work ADD COLUMN owner {text};
ALTER TABLE chainsched_work ADD COLUMN claim TEXT;
ALTER TABLE chainsched_work ADD COLUMN awaited INTEGER;
ALTER TABLE chainsched_entries ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE chainsched_runs ADD COLUMN result TEXT;
ALTER TABLE chainsched_holds ADD COLUMN expires {time};
CREATE INDEX chainsched_expiring ON chainsched_holds (expires) WHERE expires IS NOT NULL;

DROP INDEX chainsched_keys;
DROP INDEX chainsched_ready;
DROP INDEX chainsched_lines;
DROP INDEX chainsched_orders;
UPDATE chainsched_work SET key = NULL WHERE chain IS NULL AND key IS NOT NULL;
CREATE UNIQUE INDEX chainsched_keys ON chainsched_work (key, chain) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX chainsched_unique ON chainsched_work (key)
    WHERE key IS NOT NULL AND state IS NULL;
CREATE INDEX chainsched_ready ON chainsched_work (line, rank, id) WHERE status = 'ready';
CREATE INDEX chainsched_waiting ON chainsched_work (line, id)
    WHERE line IS NOT NULL AND status <> 'ready';
CREATE INDEX chainsched_orders ON chainsched_work (chain, status, state, id)
    WHERE chain IS NOT NULL AND status <> 'running';
CREATE INDEX chainsched_awaiting ON chainsched_work (queue, id) WHERE status = 'awaiting';
CREATE INDEX chainsched_owned ON chainsched_work (owner) WHERE owner IS NOT NULL;
CREATE INDEX chainsched_open ON chainsched_work (parent, id)
    WHERE parent IS NOT NULL AND status NOT IN ('succeeded', 'failed', 'cancelled');

CREATE TABLE chainsched_absent (
    id {text} PRIMARY KEY, name {text} NOT NULL, data TEXT NOT NULL, since {time} NOT NULL);
CREATE INDEX chainsched_absent_since ON chainsched_absent (since);
CREATE TABLE chainsched_receipts (
    writer {text} PRIMARY KEY, number BIGINT NOT NULL, written {time} NOT NULL);

ALTER TABLE chainsched_work ADD COLUMN words {text};
CREATE INDEX chainsched_words ON chainsched_work (id, words) WHERE words IS NOT NULL;
CREATE INDEX chainsched_put_off ON chainsched_work (ready_at)
    WHERE status = 'delayed' AND state IS NULL AND parent IS NULL;
ALTER TABLE chainsched_steps ADD COLUMN name {text};
ALTER TABLE chainsched_steps ADD COLUMN ended {time};
ALTER TABLE chainsched_steps ADD COLUMN outcome {text};
CREATE INDEX chainsched_steps_name ON chainsched_steps (name, ended);
CREATE INDEX chainsched_steps_outcome ON chainsched_steps (outcome, ended)
    WHERE outcome <> 'succeeded';

CREATE TABLE chainsched_failures (
    work {id} PRIMARY KEY, name {text} NOT NULL, entry {text}, due {time} NOT NULL,
    mended_until {time} NOT NULL, ended {time} NOT NULL, data TEXT NOT NULL);
CREATE INDEX chainsched_failures_name ON chainsched_failures (name, ended);
CREATE INDEX chainsched_failures_entry ON chainsched_failures (entry, due) WHERE entry IS NOT NULL;
CREATE INDEX chainsched_failures_ended ON chainsched_failures (ended);
CREATE TABLE chainsched_journal (
    topic {text}, id BIGINT, written {time} NOT NULL, data TEXT NOT NULL, PRIMARY KEY (topic, id));
CREATE INDEX chainsched_journal_written ON chainsched_journal (written);
CREATE TABLE chainsched_tallies (
    span INTEGER, name {text}, start BIGINT, runs BIGINT NOT NULL, failures BIGINT NOT NULL,
    not_run BIGINT NOT NULL, seconds {time} NOT NULL, waited {time} NOT NULL,
    PRIMARY KEY (span, name, start));
CREATE INDEX chainsched_tallies_start ON chainsched_tallies (span, start, name, runs, failures);

UPDATE chainsched_entries SET revision = 0 WHERE revision IS NOT NULL;
UPDATE chainsched_notes SET scope = 'errors', key = substr(key, 8)
    WHERE scope = '' AND key LIKE 'errors\t%';
DELETE FROM chainsched_notes
    WHERE scope = 'queues' OR (scope = '' AND key IN ('revision', 'rows lost'));
DELETE FROM chainsched_holds
"""

MIGRATIONS = [_FIRST, _SECOND]
"""Step n takes a store from version n to n + 1. A released step is never edited."""
_RECORDS = {1: second_version.convert}
"""What a step does to the records, which SQL cannot."""


def is_current(version: int, store: object) -> bool:
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{store} has schema version {version}, and this chainsched knows only up to "
            f"{len(MIGRATIONS)}; upgrade chainsched. Nothing was changed"
        )
    return version == len(MIGRATIONS)


def check_unchanged(version: int, store: object) -> None:
    """For a store in use, which a newer process may migrate, or an older backup may replace."""
    if not is_current(version, store):
        raise StoreError(
            f"{store} has gone back to schema version {version}; restart this process, which "
            "migrates it. Nothing was changed"
        )


def migrate(query: second_version.Query, version: int, words: Mapping[str, str]) -> None:
    """The caller is in a transaction, and keeps all other writers out."""
    for number, step in enumerate(MIGRATIONS[version:], version):
        for statement in step.format_map(words).split(";"):
            query(statement, ())
        if convert := _RECORDS.get(number):
            convert(query)
    query("UPDATE chainsched_schema SET version = ?", (len(MIGRATIONS),))
