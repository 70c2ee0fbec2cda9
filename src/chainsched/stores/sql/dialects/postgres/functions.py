"""The statements of an exchange, as functions: the server plans them once, with no session state.

Their names end in a checksum of their text, so each release has its own.
"""

from zlib import crc32

from chainsched.model.queues import FIRST_WINDOW, KEY, KEY_SIZE
from chainsched.stores.sql.changes import CHANGES, Change
from chainsched.stores.sql.server.session import CONFLICT, NEWER, NO_MEMBER, REPEATED
from chainsched.stores.sql.session import HEAD, HOLDERS, HOLDERS_OF_KEY

CHANNEL = "chainsched"

FLUSH = (
    "set_config('synchronous_commit', "
    "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)"
)
"""For one transaction. Every setting other than "off" flushes, and is kept."""

_REQUIRE = f"""
CREATE FUNCTION chainsched_require_VERSION(holds boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT holds THEN RAISE 'a record has changed' USING ERRCODE = '{CONFLICT}'; END IF;
END $$
"""

# Queues swing between empty and huge, so a plan that is made from statistics goes stale.
_SETTINGS = {
    "search_path": "namespace",
    "lock_timeout": "coalesce(lock_wait::text, current_setting('lock_timeout'))",
    "extra_float_digits": "'3'",  # or a server may be set to round the times that it sends
    "plan_cache_mode": "'force_generic_plan'",
    **dict.fromkeys(
        ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"),
        "'off'",
    ),
}

# It begins each message. The receipt tells one that is sent again from one that never arrived.
_OPEN = f"""
CREATE FUNCTION chainsched_open_VERSION(
    namespace text, known int, lock_wait int, me text DEFAULT NULL, seen bigint DEFAULT NULL,
    sender text DEFAULT NULL, sent bigint DEFAULT NULL, flush boolean DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE ignored text; stored_version int; stored_marks bigint;
BEGIN
    ignored := {" || ".join(f"set_config('{name}', {it}, true)" for name, it in _SETTINGS.items())};
    IF sender IS NOT NULL THEN
        INSERT INTO chainsched_receipts AS it VALUES (sender, sent, date_part('epoch', now()))
        ON CONFLICT (writer) DO UPDATE SET number = sent, written = excluded.written
        WHERE it.number < sent;
        IF NOT FOUND THEN RAISE 'it is done already' USING ERRCODE = '{REPEATED}'; END IF;
    END IF;
    ignored := CASE WHEN flush THEN {FLUSH} END;
    SELECT version, marks INTO stored_version, stored_marks FROM chainsched_schema;
    IF stored_version <> known THEN
        RAISE '%', stored_version USING ERRCODE = '{NEWER}';
    END IF;
    IF me IS NOT NULL THEN
        IF sender IS NULL THEN PERFORM FROM chainsched_members WHERE id = me;
        ELSE PERFORM FROM chainsched_members WHERE id = me FOR KEY SHARE;
        END IF;
        IF NOT FOUND THEN RAISE '% is no member', me USING ERRCODE = '{NO_MEMBER}'; END IF;
    END IF;
    IF stored_marks <> seen AND sender IS NOT NULL THEN
        RAISE 'a switch has changed' USING ERRCODE = '{CONFLICT}';
    END IF;
END $$
"""


def _changing(name: str, change: Change) -> str:
    given = f"changes -> '{name}'"
    sql = change.sql(f"jsonb_array_elements({given}) AS new(item)", "(item ->> {number})::{type}")
    if change.table == "chainsched_work" and change.is_checked:
        has_ended = "status IN ('succeeded', 'failed', 'cancelled', 'suspended')"
        is_news = "awaited = 1" + f" AND {has_ended}" * (change.verb == "update")
        sql += (
            f" RETURNING CASE WHEN {is_news} THEN pg_notify('{CHANNEL}', ' ended ' || id)::text END"
        )
    elif change.is_checked:
        sql += " RETURNING 1"
    if change.is_checked:
        sql = f"""WITH changed AS ({sql}) SELECT count(*) INTO done FROM changed;
        IF done < jsonb_array_length({given}) THEN
            RAISE 'a record has changed' USING ERRCODE = '{CONFLICT}';
        END IF"""
    return f"""
    IF changes ? '{name}' THEN
        {sql};
    END IF;"""


# A request is as `session.Request` has it. Members wait for each other only at a limit.
_CLAIM = """
    FOREACH resource_ IN ARRAY resources LOOP
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), hashtext(resource_));
    END LOOP;
    FOR place IN 0 .. jsonb_array_length(requests) - 1 LOOP
        request := requests -> place;
        lane := (request ->> 1)::int + 1;
        room := least((request ->> 2)::int, free[lane]);
        FOR each IN 0 .. jsonb_array_length(request -> 4) - 1 LOOP
            EXIT WHEN room <= 0;
            need := request -> 4 -> each;
            IF need ->> 3 IS NOT NULL THEN
                DELETE FROM chainsched_holds
                WHERE resource = need ->> 0 AND expires + 0 <= (need ->> 3)::float8;
            END IF;
            SELECT CASE WHEN max(exclusive) = 1 THEN 0
                ELSE least(room, (need ->> 1)::int - count(*)) END
            INTO room FROM chainsched_holds WHERE resource = need ->> 0;
        END LOOP;
        CONTINUE WHEN room <= 0;
        bounds := request -> 3;
        places := ARRAY(
            SELECT first.ctid FROM jsonb_array_elements_text(request -> 0) AS wanted(line),
            LATERAL (
                SELECT ctid, rank, id FROM chainsched_work AS it
                WHERE status = 'ready' AND it.line = wanted.line
                AND (rank, id) >= ((bounds ->> 0)::int, (bounds ->> 1)::bigint)
                AND (rank, id) < ((bounds ->> 2)::int, (bounds ->> 3)::bigint)
                AND id + 0 <= (bounds ->> 4)::bigint
                ORDER BY rank, id LIMIT room FOR UPDATE SKIP LOCKED
            ) AS first ORDER BY rank, id LIMIT room
        );
        CONTINUE WHEN cardinality(places) = 0;
        free[lane] := free[lane] - cardinality(places);
        IF request -> 4 <> '[]' THEN
            INSERT INTO chainsched_holds SELECT it ->> 0, id, (it ->> 2)::int
            FROM chainsched_work, jsonb_array_elements(request -> 4) AS it WHERE ctid = ANY(places);
        END IF;
        RETURN QUERY UPDATE chainsched_work
        SET status = 'running', line = NULL, owner = me, claim = request ->> 5,
            version = version + 1
        WHERE ctid = ANY(places) RETURNING place, id, version::bigint, queue, payload, data;
    END LOOP;"""

COUNTS, HOLDER, SUBQUEUE = -1, -2, -3
"""In place of a request's number, for the rows of a survey: two numbers and a name."""
_HELD = f"SELECT {HOLDER}, count, max::bigint, resource, min::text, NULL FROM ({{}}) AS held"
_WINDOW = f"""
        after := coalesce(windows -> keyed ->> 0, '{FIRST_WINDOW[0]}');
        room := coalesce((windows -> keyed ->> 1)::int, {FIRST_WINDOW[1]});
        FOR half IN 1 .. 2 LOOP
            last := keyed || chr(10) || CASE half WHEN 1 THEN after ELSE '' END;
            bound := keyed || chr(10) || CASE half WHEN 1 THEN '$' ELSE after END;
            WHILE room > 0 LOOP
                {HEAD.replace("?", "last")} INTO last, a, b;
                EXIT WHEN NOT FOUND OR last > bound;
                name := last;
                room := room - 1;
                RETURN NEXT;
                FOR start IN length(keyed) + 2 .. length(last) BY {KEY_SIZE} LOOP
                    digest := substr(last, start, {KEY_SIZE});
                    RETURN QUERY {_HELD.format(HOLDERS_OF_KEY.replace("?", "digest"))};
                END LOOP;
            END LOOP;
        END LOOP;"""
_SURVEY = f"""
    RETURN QUERY SELECT {COUNTS}, revision, marks, '', NULL, NULL FROM chainsched_schema
        UNION ALL {_HELD.format(HOLDERS)};
    number := {SUBQUEUE};
    LOOP
        {HEAD.replace("?", "coalesce(name, '')")} INTO name, a, b;
        EXIT WHEN NOT FOUND;
        keyed := split_part(name, chr(10) || '{KEY}', 1);
        IF keyed = name THEN RETURN NEXT; CONTINUE; END IF;
        {_WINDOW}
        name := keyed || chr(10) || '$';
    END LOOP;"""

_EXCHANGE = f"""
CREATE FUNCTION chainsched_exchange_VERSION(
    changes jsonb, windows jsonb, me text, requests jsonb, free int[], resources text[])
RETURNS TABLE (number int, a bigint, b bigint, name text, payload text, data text)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    done bigint; request jsonb; need jsonb; bounds jsonb; resource_ text; lane int; room bigint;
    places tid[]; keyed text COLLATE "C"; last text COLLATE "C"; bound text COLLATE "C";
    digest text COLLATE "C"; after text;
BEGIN
    {"".join(_changing(name, change) for name, change in CHANGES.items())}
    {_CLAIM}
    IF windows <> 'null' THEN {_SURVEY}
    END IF;
END $$
"""

# A message as one statement, which any driver can send in the application's own transaction.
# What `open` sets ends with it, and a conflict leaves that transaction as it was.
# Whatever is not known to be a change is taken for a query: that fails, rather than finds nothing.
_WITHIN = f"""
CREATE FUNCTION chainsched_within_VERSION(message text) RETURNS text LANGUAGE plpgsql
{" ".join(f"SET {name} FROM CURRENT" for name in _SETTINGS if name != "lock_timeout")}
AS $$
DECLARE statement text; item record; answer json[]; answers json[] := '{{}}';
BEGIN
    FOR statement IN SELECT json_array_elements_text(message::json) LOOP
        answer := '{{}}';
        IF statement ~ '^(INSERT|UPDATE|DELETE|NOTIFY) ' THEN EXECUTE statement;
        ELSE FOR item IN EXECUTE statement LOOP answer := answer || to_json(item); END LOOP;
        END IF;
        answers := answers || to_json(answer);
    END LOOP;
    RETURN to_json(answers);
EXCEPTION WHEN unique_violation OR SQLSTATE '{CONFLICT}' OR SQLSTATE '{NEWER}' THEN
    IF SQLSTATE <> '{NEWER}' AND current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RAISE serialization_failure USING MESSAGE = 'could not serialize access: ' || SQLERRM;
    END IF;
    RETURN to_json(SQLSTATE || SQLERRM);
END $$
"""

_ALL = ";".join((_REQUIRE, _OPEN, _EXCHANGE, _WITHIN))
VERSION = f"{crc32(_ALL.encode()):08x}"
DEFINITIONS = _ALL.replace("_VERSION", f"_{VERSION}")
