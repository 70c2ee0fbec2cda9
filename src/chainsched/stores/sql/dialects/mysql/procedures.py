"""What runs on the server, so that no lock is held while a message or its answer is on its way.

The names end in a checksum of the text, so each release has its own.
"""

from zlib import crc32

from chainsched.model.queues import KEY, KEY_SIZE
from chainsched.stores.sql.dialects.mysql.layout import VERSION as SCHEMA
from chainsched.stores.sql.dialects.mysql.wording import MODE, NOW, worded
from chainsched.stores.sql.server.session import CONFLICT, NEWER, NO_MEMBER, REPEATED
from chainsched.stores.sql.session import HEAD

DUPLICATE = 1062
COMMITTING = 2
_SIGNALLED, _NO_SAVEPOINT = 1644, 1305

_QUERY = """(statement LONGBLOB) SQL SECURITY INVOKER
BEGIN
    SET @chainsched_sql = statement;
    PREPARE chainsched FROM @chainsched_sql;
    EXECUTE chainsched;
END"""

_PICK = """(choose LONGBLOB, move LONGBLOB, list LONGBLOB) SQL SECURITY INVOKER
BEGIN
    DECLARE ids LONGBLOB;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END;
    START TRANSACTION;
    CALL chainsched_query_VERSION(choose);
    SET ids = coalesce(CAST(@chainsched_found AS BINARY), 'NULL');
    CALL chainsched_query_VERSION(replace(move, x'02', ids));
    COMMIT;
    CALL chainsched_query_VERSION(replace(list, x'02', ids));
END"""

# MySQL has no index probe for each row of a recursion. This lists each name with a time.
_EACH_NAME = """(following LONGBLOB) SQL SECURITY INVOKER
BEGIN
    DECLARE listed LONGTEXT DEFAULT '';
    DECLARE passed TEXT DEFAULT '';
    each_name: LOOP
        SET @chainsched_found = NULL;
        CALL chainsched_query_VERSION(replace(following, x'02', concat('x''', passed, '''')));
        SET passed = hex(@chainsched_found);
        IF passed IS NULL THEN LEAVE each_name; END IF;
        SET listed = concat(listed, ',["', passed, '",', @chainsched_time, ']');
    END LOOP;
    SELECT unhex(name), moment FROM json_table(
        concat('[', substr(listed, 2), ']'), '$[*]'
        COLUMNS (name TEXT PATH '$[0]', moment DOUBLE PATH '$[1]')) AS it;
END"""

# A survey is one text: END before each row, and SPLIT between its values.
_HOLDERS = """(passed VARBINARY(3000), bound VARBINARY(3000), INOUT survey LONGBLOB)
SQL SECURITY INVOKER
BEGIN
    DECLARE number, alone INT;
    DECLARE frees DOUBLE;
    resources: LOOP
        SELECT min(resource) INTO passed FROM chainsched_holds WHERE resource > passed;
        IF passed IS NULL OR passed >= bound THEN LEAVE resources; END IF;
        SELECT count(*), max(exclusive), min(expires) INTO number, alone, frees
        FROM chainsched_holds WHERE resource = passed;
        IF number THEN
            SET survey = concat(
                survey, x'00', concat_ws(x'01', passed, number, alone, coalesce(frees, '')));
        END IF;
    END LOOP;
END"""
_NEXT_HEAD = (
    worded(HEAD)
    .replace("SELECT line", "SELECT ready_line")
    .replace("FROM chainsched_work", "INTO head, a, b FROM chainsched_work")
    .format("passed")
)
_ADD_HEAD = "SET survey = concat(survey, x'00', concat_ws(x'01', head, a, b));"
# `windows` has FOUND on both sides of a line, then its key and its size. The default comes first.
_SURVEY = f"""(windows LONGBLOB, OUT survey LONGBLOB) SQL SECURITY INVOKER
BEGIN
    DECLARE head, passed, keyed, pivot, bound, digest VARBINARY(3000) DEFAULT '';
    DECLARE own LONGBLOB;
    DECLARE a, b, room, half, place BIGINT;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET head = NULL;
    SELECT concat_ws(x'01', revision, marks) INTO survey FROM chainsched_schema;
    CALL chainsched_holders_VERSION('$', NULL, survey);
    subqueues: LOOP
        {_NEXT_HEAD};
        IF head IS NULL THEN LEAVE subqueues; END IF;
        SET keyed = substring_index(head, '\n{KEY}', 1), passed = head;
        IF keyed = head THEN {_ADD_HEAD} ITERATE subqueues; END IF;
        SET own = substring_index(windows, concat(x'02', keyed, x'02'), -1);
        SET own = substring_index(own, x'02', 1), half = 0;
        SET pivot = substring_index(own, x'01', 1), room = substring_index(own, x'01', -1);
        WHILE half < 2 DO
            SET passed = concat(keyed, '\n', IF(half, '', pivot));
            SET bound = concat(keyed, '\n', IF(half, pivot, '$')), half = half + 1;
            each_key: WHILE room > 0 DO
                {_NEXT_HEAD};
                IF head IS NULL OR head > bound THEN LEAVE each_key; END IF;
                {_ADD_HEAD}
                SET passed = head, room = room - 1, place = length(keyed) + 2;
                WHILE place <= length(passed) DO
                    SET digest = substr(passed, place, {KEY_SIZE}), place = place + {KEY_SIZE};
                    CALL chainsched_holders_VERSION(digest, concat(digest, ';'), survey);
                END WHILE;
            END WHILE;
        END WHILE;
        SET passed = concat(keyed, '\n$');
    END LOOP;
END"""


def _refuse_if(condition: str, code: str, message: str) -> str:
    return f"IF {condition} THEN SIGNAL SQLSTATE '{code}' SET MESSAGE_TEXT = {message}; END IF;"


# It runs a `script.Script` as a transaction, or as a part of the application's. Its last answer is
# a code if it was refused, the reason or else the survey, and its stage, which is 1 from the
# receipt on.
_EXCHANGE = f"""(
    script LONGBLOB, is_borrowed BOOL, me VARBINARY(1500), seen BIGINT, sender VARBINARY(60),
    sent BIGINT, windows LONGBLOB) SQL SECURITY INVOKER
BEGIN
    DECLARE is_whole BOOL DEFAULT NOT is_borrowed;
    DECLARE stage INT DEFAULT 0;
    DECLARE place, ending, needed, stored_version, stored_marks, present BIGINT DEFAULT 1;
    DECLARE statement, survey LONGBLOB;
    DECLARE failure INT;
    DECLARE its_code, reason TEXT;
    DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN
        GET DIAGNOSTICS CONDITION 1
            failure = MYSQL_ERRNO, its_code = RETURNED_SQLSTATE, reason = MESSAGE_TEXT;
        BEGIN
            -- A deadlock has rolled back all of the application's transaction.
            DECLARE CONTINUE HANDLER FOR {_NO_SAVEPOINT} BEGIN END;
            IF is_whole THEN ROLLBACK; ELSE ROLLBACK TO chainsched; END IF;
        END;
        IF is_borrowed AND failure NOT IN ({DUPLICATE}, {_SIGNALLED}) THEN RESIGNAL; END IF;
        SELECT CASE WHEN failure = {_SIGNALLED} THEN its_code
            WHEN failure = {DUPLICATE} AND stage = 0 THEN '{REPEATED}'
            ELSE failure END, reason, stage;
    END;
    IF is_borrowed THEN BEGIN
        -- Outside a transaction, a savepoint is gone at once.
        DECLARE CONTINUE HANDLER FOR {_NO_SAVEPOINT} SET is_whole = TRUE;
        SAVEPOINT chainsched;
        ROLLBACK TO chainsched;
    END; END IF;
    IF is_whole THEN START TRANSACTION; END IF;
    IF sender IS NOT NULL THEN
        UPDATE chainsched_receipts SET number = sent, written = {NOW}
        WHERE writer = sender AND number < sent;
        IF row_count() = 0 THEN
            INSERT INTO chainsched_receipts VALUES (sender, sent, {NOW});
        END IF;
    END IF;
    SET stage = 1;
    SELECT version, marks INTO stored_version, stored_marks FROM chainsched_schema;
    SET reason = stored_version;
    {_refuse_if(f"stored_version <> {SCHEMA}", NEWER, "reason")}
    IF me IS NOT NULL THEN
        SELECT count(*) INTO present FROM chainsched_members FORCE INDEX (present) WHERE id = me
        LOCK IN SHARE MODE;
        {_refuse_if("NOT present", NO_MEMBER, "'this process is no member'")}
    END IF;
    {_refuse_if("stored_marks <> seen AND sender IS NOT NULL", CONFLICT, "'a switch has changed'")}
    WHILE place < length(script) DO
        SET ending = locate(x'01', script, place);
        SET needed = substr(script, place, ending - place), place = ending + 1;
        SET ending = locate(x'00', script, place);
        SET statement = substr(script, place, ending - place), place = ending + 1;
        IF locate(x'02', statement) THEN
            SET statement = replace(statement, x'02', CAST(@chainsched_found AS BINARY));
        END IF;
        IF statement IS NOT NULL THEN
            SET @chainsched_sql = statement;
            PREPARE chainsched FROM @chainsched_sql;
            EXECUTE chainsched;
            {_refuse_if("needed AND row_count() < needed", CONFLICT, "'a record has changed'")}
        END IF;
    END WHILE;
    IF windows IS NOT NULL THEN CALL chainsched_survey_VERSION(windows, survey); END IF;
    SET stage = {COMMITTING};
    IF is_whole THEN COMMIT; ELSE RELEASE SAVEPOINT chainsched; END IF;
    SELECT NULL, survey, stage;
END"""

_BODIES = {
    "query": _QUERY,
    "pick": _PICK,
    "each_name": _EACH_NAME,
    "exchange": _EXCHANGE,
    "survey": _SURVEY,
    "holders": _HOLDERS,
}
VERSION = f"{crc32(str([MODE, _BODIES]).encode()):08x}"
DEFINITIONS = {
    f"chainsched_{name}_{VERSION}": body.replace("_VERSION", f"_{VERSION}")
    for name, body in _BODIES.items()
}
QUERY, PICK, EACH_NAME, EXCHANGE, *_ = DEFINITIONS
