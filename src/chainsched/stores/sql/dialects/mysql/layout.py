"""The tables of `schema`, as MySQL has them. It has had no version before the second.

What is searched by is kept as bytes, so that no collation takes two ids for one. There are no
partial indexes: where one is needed, an invisible column is NULL for the rows that it leaves out.
"""

VERSION = 2
OWN_TABLE = "chainsched_turns"
"""Its rows are only locked, so a copy of the store has no need of it."""

_WORDS = {
    "name": "VARBINARY(3000)",
    "part": "VARBINARY(1500)",
    "word": "VARBINARY(60)",
    "hidden": "STORED INVISIBLE",
}
_TABLES = {
    # To use a key again locks the gaps beside it. New rows with no key go to the index's far end.
    "work": """
        id BIGINT PRIMARY KEY, queue BLOB NOT NULL, status {word} NOT NULL, "rank" INT NOT NULL,
        ready_at DOUBLE, line {name}, entry {name}, tied INT, chain {part},
        "key" VARBINARY(2020), state {part}, parent BIGINT, ended DOUBLE, payload LONGTEXT,
        data LONGTEXT NOT NULL, version INT NOT NULL DEFAULT 0, owner {part}, claim LONGTEXT,
        awaited INT, words BLOB,
        ready_line {name} AS (IF(status = 'ready', line, NULL)) {hidden},
        waiting_line {name} AS (IF(status <> 'ready', line, NULL)) {hidden},
        key_scope VARBINARY(1020)
            AS (IF("key" IS NULL, hex(~id), IF(state IS NULL, '', chain))) {hidden},
        UNIQUE KEY ("key", key_scope), KEY (ready_line, "rank"), KEY (waiting_line),
        KEY (chain, status, state), KEY (ready_at), KEY (entry), KEY (tied), KEY (parent),
        KEY (ended), KEY (owner)""",
    "holds": """
        resource {name}, work BIGINT, exclusive INT NOT NULL, expires DOUBLE,
        PRIMARY KEY (resource, work), KEY expiring (expires)""",
    "entries": """
        id {name} PRIMARY KEY, name {name} NOT NULL, next_due DOUBLE, wake DOUBLE, last_due DOUBLE,
        revision BIGINT, data LONGTEXT NOT NULL, version INT NOT NULL DEFAULT 0,
        waking_name {name} AS (IF(wake IS NULL, NULL, name)) {hidden},
        KEY waking (waking_name, wake), KEY coming (next_due), KEY fired (last_due),
        KEY revised (revision)""",
    "absent": """
        id {name} PRIMARY KEY, name {name} NOT NULL, data LONGTEXT NOT NULL, since DOUBLE NOT NULL,
        KEY since (since)""",
    "runs": """
        seq BIGINT AUTO_INCREMENT PRIMARY KEY, work BIGINT NOT NULL, entry {name},
        name {name} NOT NULL, due DOUBLE NOT NULL, ended DOUBLE NOT NULL, outcome {word} NOT NULL,
        data LONGTEXT NOT NULL, log LONGBLOB, result LONGTEXT,
        KEY work (work), KEY entry (entry), KEY entry_due (entry, due), KEY name (name),
        KEY name_due (name, due), KEY outcome (outcome), KEY outcome_due (outcome, due),
        KEY due (due)""",
    "steps": """
        seq BIGINT AUTO_INCREMENT PRIMARY KEY, root BIGINT NOT NULL, data LONGTEXT NOT NULL,
        log LONGBLOB, name {name}, ended DOUBLE, outcome {word},
        KEY root (root), KEY name (name, ended), KEY outcome (outcome, ended)""",
    "failures": """
        work BIGINT PRIMARY KEY, name {name} NOT NULL, entry {name}, due DOUBLE NOT NULL,
        mended_until DOUBLE NOT NULL, ended DOUBLE NOT NULL, data LONGTEXT NOT NULL,
        KEY name (name, ended), KEY entry (entry, due), KEY ended (ended)""",
    "journal": """
        topic {name}, id BIGINT, written DOUBLE NOT NULL, data LONGTEXT NOT NULL,
        PRIMARY KEY (topic, id), KEY written (written)""",
    "tallies": """
        span INT, name {name}, start BIGINT, runs BIGINT NOT NULL, failures BIGINT NOT NULL,
        not_run BIGINT NOT NULL, seconds DOUBLE NOT NULL, waited DOUBLE NOT NULL,
        PRIMARY KEY (span, name, start), KEY start (span, start, name, runs, failures)""",
    # A scope and a key may together be too long for an index.
    "notes": """
        scope BLOB NOT NULL, "key" BLOB NOT NULL, value LONGTEXT NOT NULL,
        id BIGINT AUTO_INCREMENT INVISIBLE PRIMARY KEY, touched INT NOT NULL DEFAULT 0 INVISIBLE,
        digest BINARY(32) AS (unhex(sha2(concat(scope, x'00', "key"), 256))) {hidden},
        UNIQUE KEY once (digest), KEY scope (scope(1500), "key"(1500))""",
    # A lock in the second index keeps a member from being struck off, but not from renewing.
    "members": "id {part} PRIMARY KEY, data LONGTEXT NOT NULL, UNIQUE KEY present (id)",
    "receipts": """
        writer {word} PRIMARY KEY, number BIGINT NOT NULL, written DOUBLE NOT NULL,
        KEY written (written)""",
    "turns": "id INT PRIMARY KEY",
    "schema": """
        version INT NOT NULL, revision BIGINT NOT NULL DEFAULT 0, marks BIGINT NOT NULL DEFAULT 0,
        id INT NOT NULL DEFAULT 0 INVISIBLE PRIMARY KEY""",
}
TABLES = [
    f"CREATE TABLE IF NOT EXISTS chainsched_{table} ({columns.format_map(_WORDS)}) "
    "ENGINE InnoDB ROW_FORMAT DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    for table, columns in _TABLES.items()
]
