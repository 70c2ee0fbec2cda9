CREATE TABLE chainsched_absent (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL,
    since double precision NOT NULL
);
CREATE TABLE chainsched_entries (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    next_due double precision,
    wake double precision,
    last_due double precision,
    revision bigint,
    data text NOT NULL,
    version integer DEFAULT 0 NOT NULL
);
CREATE TABLE chainsched_failures (
    work bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    entry text COLLATE pg_catalog."C",
    due double precision NOT NULL,
    mended_until double precision NOT NULL,
    ended double precision NOT NULL,
    data text NOT NULL
);
CREATE TABLE chainsched_holds (
    resource text NOT NULL COLLATE pg_catalog."C",
    work bigint NOT NULL,
    exclusive integer NOT NULL,
    expires double precision
);
CREATE TABLE chainsched_journal (
    topic text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    written double precision NOT NULL,
    data text NOT NULL
);
CREATE TABLE chainsched_members (
    id text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL
);
CREATE TABLE chainsched_notes (
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE chainsched_receipts (
    writer text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    written double precision NOT NULL
);
CREATE TABLE chainsched_runs (
    seq bigint NOT NULL,
    work bigint NOT NULL,
    entry text COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    due double precision NOT NULL,
    ended double precision NOT NULL,
    outcome text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL,
    log bytea,
    result text
);
ALTER TABLE chainsched_runs ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chainsched_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE chainsched_schema (
    version integer NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    marks bigint DEFAULT 0 NOT NULL
);
ALTER TABLE ONLY chainsched_schema REPLICA IDENTITY FULL;
CREATE TABLE chainsched_steps (
    seq bigint NOT NULL,
    root bigint NOT NULL,
    data text NOT NULL,
    log bytea,
    name text COLLATE pg_catalog."C",
    ended double precision,
    outcome text COLLATE pg_catalog."C"
);
ALTER TABLE chainsched_steps ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chainsched_steps_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE chainsched_tallies (
    span integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    start bigint NOT NULL,
    runs bigint NOT NULL,
    failures bigint NOT NULL,
    not_run bigint NOT NULL,
    seconds double precision NOT NULL,
    waited double precision NOT NULL
);
CREATE TABLE chainsched_work (
    id bigint NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    rank integer NOT NULL,
    ready_at double precision,
    line text COLLATE pg_catalog."C",
    entry text COLLATE pg_catalog."C",
    tied integer,
    chain text COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    state text COLLATE pg_catalog."C",
    parent bigint,
    ended double precision,
    payload text,
    data text NOT NULL,
    version integer DEFAULT 0 NOT NULL,
    owner text COLLATE pg_catalog."C",
    claim text,
    awaited integer,
    words text COLLATE pg_catalog."C"
);
INSERT INTO chainsched_entries VALUES ('rescheduled', 'report', 1803881700, NULL, NULL, 2, '{"declared":1803859200.0,"next_due":1803881700.0,"wake":1803881700.0,"override":"{\"kind\":\"pattern\",\"text\":\"15 6 * * *\",\"dialect\":\"cron4j\"}","overrides":"{''kind'': ''pattern'', ''text'': ''0 1 * * *'', ''dialect'': ''cron4j''}","original":"{\"kind\":\"pattern\",\"text\":\"0 1 * * *\",\"dialect\":\"cron4j\"}","version":"f7b89cff","declarer":["vm:7730:431ab9bf",1803859200.0],"hints":{"rules":["skip","once",60.0,null],"params":null,"arguments":null,"payload":null,"order":null,"queue":"local\t[\"\",[],null]"},"zone":"UTC","trigger":"{\"kind\":\"pattern\",\"text\":\"15 6 * * *\",\"dialect\":\"cron4j\"}"}', 902099238);
INSERT INTO chainsched_entries VALUES ('chain', 'ship', 1803891600, 1803891600, NULL, NULL, '{"declared":1803859200.0,"next_due":1803891600.0,"wake":1803891600.0,"spec":{"rules":["skip","once",60.0,null],"params":null,"arguments":null,"payload":"{\"text\":\"na\\u00efve\",\"day\":{\"$chainsched\":[\"date\",\"2027-03-01\"]},\"moment\":{\"$chainsched\":[\"datetime\",\"2027-03-01T00:00:00+00:00\",null,0]},\"length\":{\"$chainsched\":[\"timedelta\",0,90,0]},\"price\":{\"$chainsched\":[\"decimal\",\"1.10\"]},\"id\":{\"$chainsched\":[\"uuid\",\"00000000-0000-0000-0000-000000000007\"]},\"path\":{\"$chainsched\":[\"path\",\"in/a.csv\"]}}","order":{"priority":2},"queue":null},"zone":"Asia/Tokyo","trigger":"{\"kind\":\"pattern\",\"text\":\"0 18 * * *\",\"dialect\":\"cron4j\"}"}', 902107709);
INSERT INTO chainsched_entries VALUES ('rule', 'report', 1803888000, 1803888000, NULL, NULL, '{"declared":1803859200.0,"next_due":1803888000.0,"wake":1803888000.0,"spec":{"rules":["skip","once",60.0,null],"params":null,"arguments":null,"payload":null,"order":null,"queue":null},"zone":"UTC","trigger":"{\"kind\":\"rrule\",\"rule\":\"FREQ=WEEKLY\",\"start\":\"2027-03-01T08:00:00\",\"timezone\":0}"}', 902109014);
INSERT INTO chainsched_entries VALUES ('once', 'remind', 1803877200, 1803877200, NULL, NULL, '{"declared":1803859200.0,"next_due":1803877200.0,"wake":1803877200.0,"spec":{"rules":["skip","once",60.0,null],"params":null,"arguments":"[[17],{\"by\":\"mail\"}]","payload":null,"order":null,"queue":null},"zone":"UTC","trigger":"{\"kind\":\"at\",\"moment\":\"2027-03-01T05:00:00+00:00\"}"}', 902110190);
INSERT INTO chainsched_entries VALUES ('paused', 'report', 1803947400, 1803947400, 1803861000, NULL, '{"declared":1803859200.0,"next_due":1803947400.0,"wake":1803947400.0,"last_due":1803861000.0,"fired":1,"paused":true,"paused_at":1803859200.0,"spec":{"rules":["skip","once",60.0,null],"params":null,"arguments":null,"payload":null,"order":null,"queue":null},"zone":"UTC","trigger":"{\"kind\":\"pattern\",\"text\":\"30 0 * * *\",\"dialect\":\"cron4j\"}"}', 902105554);
INSERT INTO chainsched_entries VALUES ('declared', 'report', 1803870000, NULL, NULL, 1, '{"declared":1803859200.0,"next_due":1803870000.0,"wake":1803870000.0,"last_due":1803866400.0,"fired":2,"version":"1f32d772","declarer":["vm:7730:431ab9bf",1803859200.0],"hints":{"rules":["skip","once",60.0,null],"params":null,"arguments":null,"payload":null,"order":null,"queue":"local\t[\"\",[],null]"},"zone":"UTC","trigger":"{\"kind\":\"pattern\",\"text\":\"0 * * * *\",\"dialect\":\"cron4j\"}"}', 902099239);
INSERT INTO chainsched_entries VALUES ('stored', 'report', 1803873600, 1803873600, 1803866400, NULL, '{"declared":1803859200.0,"next_due":1803873600.0,"wake":1803873600.0,"last_due":1803866400.0,"fired":1,"spec":{"rules":["queue","once",60.0,null],"params":null,"arguments":null,"payload":null,"order":null,"queue":null},"zone":"UTC","trigger":"{\"kind\":\"every\",\"interval\":7200.0,\"start\":null}"}', 902104447);
INSERT INTO chainsched_failures VALUES (405824640767524886, 'ship', NULL, 1803859200, 1803859200, 1803859200, '["ValueError: out of boxes","failed"]');
INSERT INTO chainsched_holds VALUES ('orders:ship', 405824641015848982, 0, NULL);
INSERT INTO chainsched_journal VALUES ('facts	entry	rescheduled', 405824640730341398, 1803859200, '{"kind":"changed","trigger":{"kind":"pattern","text":"0 1 * * *","dialect":"cron4j"},"words":"at 01:00 every day","zone":"UTC","declared":1803859200.0,"next_due":1803862800.0}');
INSERT INTO chainsched_notes VALUES ('members', 'latest', '"vm:7730:431ab9bf"');
INSERT INTO chainsched_notes VALUES ('', 'node	chain	ship	send', '"stop"');
INSERT INTO chainsched_notes VALUES ('stopped at', 'remind', '1803867900.0');
INSERT INTO chainsched_notes VALUES ('', 'stopped	remind', '"by request"');
INSERT INTO chainsched_notes VALUES ('', 'paused', '{"since":1803868200.0,"until":null,"catch_up":false}');
INSERT INTO chainsched_receipts VALUES ('d0155afe650dd3d7', 30, 1799078281.52263);
INSERT INTO chainsched_runs OVERRIDING SYSTEM VALUE VALUES (1, 405824640881942550, 'paused', 'report', 1803861000, 1803861000, 'skipped', '[405824640881942550,"paused","report",1803861000.0,null,1803861000.0,0,"skipped","the entry is paused",false,null,1,null,null,null]', NULL, NULL);
INSERT INTO chainsched_runs OVERRIDING SYSTEM VALUE VALUES (2, 405824640896012310, 'declared', 'report', 1803862800, 1803862800, 'succeeded', '[405824640896012310,"declared","report",1803862800.0,1803862800.0,1803862800.0,1,"succeeded",null,false,null,1,null,null,null]', '\x789cf3f473f35748ce48cccc2b4ece484dd12b492cceb652284a2dc82f2ac9cc4be70200b9430b76', NULL);
INSERT INTO chainsched_runs OVERRIDING SYSTEM VALUE VALUES (3, 405824640918122518, 'declared', 'report', 1803866400, 1803866400, 'succeeded', '[405824640918122518,"declared","report",1803866400.0,1803866400.0,1803866400.0,1,"succeeded",null,false,null,1,null,null,null]', '\x789cf3f473f35748ce48cccc2b4ece484dd12b492cceb652284a2dc82f2ac9cc4be70200b9430b76', NULL);
INSERT INTO chainsched_runs OVERRIDING SYSTEM VALUE VALUES (4, 405824640920752150, 'stored', 'report', 1803866400, 1803866400, 'succeeded', '[405824640920752150,"stored","report",1803866400.0,1803866400.0,1803866400.0,1,"succeeded",null,false,null,1,null,null,null]', '\x789cf3f473f35748ce48cccc2b4ece484dd12b492cceb652284a2dc82f2ac9cc4be70200b9430b76', NULL);
INSERT INTO chainsched_schema VALUES (2, 2, 3);
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (1, 405824640764309526, '[405824640764309526,null,"pack",1803859200.0,1803859200.0,1803859200.0,1,"succeeded",null,true,null,1,null,["ship","succeeded","pack"],405824640764309526]', '\x789c0b770cf2f3f4735748ce48cccc2b4ece484dd12b492cceb65228484ccececc4b57282e4d4e4e4d4d494de1020047b90f28', 'pack', 1803859200, 'succeeded');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (2, 405824640767524886, '[405824640767524886,null,"pack",1803859200.0,1803859200.0,1803859200.0,1,"failed","ValueError: out of boxes",true,null,1,null,["ship","failed","pack"],405824640767524886]', '\x789c0b770cf2f3f4735748ce48cccc2b4ece484dd12b492cceb65228484ccececc4b57484bcccc494de10a4bcc294d752d2aca2fb252c82f2d51c84f5348caaf482de60200ee5716e1', 'pack', 1803859200, 'failed');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (3, 405824640764309526, '[405824640764309526,null,"send",1803859200.0,1803859200.0,1803859200.0,1,"succeeded",null,false,null,1,null,["ship","succeeded","send"],405824640764309526]', NULL, 'send', 1803859200, 'succeeded');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (4, 405824641006166038, '[405824641006166038,null,"pack",1803867900.0,1803867900.0,1803867900.0,1,"failed","ValueError: out of boxes",true,null,1,null,["retry","retrying","pack"],405824641006166038]', '\x789c0b770cf2f3f4735748ce48cccc2b4ece484dd12b492cceb65228484ccececc4b57284a2d29aa0432b8c212734a535d8b8af28bac14f24b4b14f2d31492f22b528bb900282617f0', 'pack', 1803867900, 'failed');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (5, 405824641015848982, '[405824641015848982,null,"pack",1803867900.0,1803867900.0,1803867900.0,1,"succeeded",null,true,null,1,null,["ship","at a stopped node","pack"],405824641015848982]', '\x789c0b770cf2f3f4735748ce48cccc2b4ece484dd12b492cceb65228484ccececc4b57482c514854282ec92f28484d51c8cb4f49e50200ca0811be', 'pack', 1803867900, 'succeeded');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (6, 405824641008316438, '[405824641031335958,null,"double",1803867900.0,1803867900.0,1803867901.0,1,"succeeded",null,false,null,1,null,["fan/double/1","forked/1","double"],405824641008316438]', NULL, 'double', 1803867901, 'succeeded');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (7, 405824641008316438, '[405824641031495702,null,"double",1803867900.0,1803867900.0,1803867902.0,1,"succeeded",null,false,null,1,null,["fan/double/1","forked/3","double"],405824641008316438]', NULL, 'double', 1803867902, 'succeeded');
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (8, 405824641008316438, '[405824641031450646,null,"double",1803867900.0,1803867900.0,1803868200.0,1,"stopped","the scheduler was stopped",false,null,1,null,["fan/double/1","forked/2","double"],405824641008316438]', NULL, 'double', 1803868200, 'stopped');
INSERT INTO chainsched_tallies VALUES (60, '', 1803859200, 3, 1, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, '', 1803861000, 0, 0, 1, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, '', 1803862800, 1, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, '', 1803866400, 2, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, '', 1803867900, 4, 1, 0, 3, 0);
INSERT INTO chainsched_tallies VALUES (60, '', 1803868200, 1, 0, 0, 300, 0);
INSERT INTO chainsched_tallies VALUES (60, 'double', 1803867900, 2, 0, 0, 3, 0);
INSERT INTO chainsched_tallies VALUES (60, 'double', 1803868200, 1, 0, 0, 300, 0);
INSERT INTO chainsched_tallies VALUES (60, 'pack', 1803859200, 2, 1, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, 'pack', 1803867900, 2, 1, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, 'report', 1803861000, 0, 0, 1, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, 'report', 1803862800, 1, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, 'report', 1803866400, 2, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (60, 'send', 1803859200, 1, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, '', 1803859200, 3, 1, 1, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, '', 1803862800, 1, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, '', 1803866400, 7, 1, 0, 303, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'double', 1803866400, 3, 0, 0, 303, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'pack', 1803859200, 2, 1, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'pack', 1803866400, 2, 1, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'report', 1803859200, 0, 0, 1, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'report', 1803862800, 1, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'report', 1803866400, 2, 0, 0, 0, 0);
INSERT INTO chainsched_tallies VALUES (3600, 'send', 1803859200, 1, 0, 0, 0, 0);
INSERT INTO chainsched_work VALUES (405824640769040406, 'chain	ship	pack', 'cancelled', 0, NULL, NULL, NULL, NULL, 'ship', 'cancelled', 'pack', NULL, 1803859200, NULL, '{"name":"ship","due":1803859200.0,"origin":"once","key":"cancelled","added":1803859200.0,"state":"pack","ended":1803859200.0,"endings":1}', 1, NULL, NULL, NULL, 'cancelled');
INSERT INTO chainsched_work VALUES (405824640776474646, 'chain	ship	pack', 'suspended', 0, NULL, NULL, NULL, NULL, 'ship', 'suspended', 'pack', NULL, NULL, NULL, '{"name":"ship","due":1803859200.0,"origin":"once","reason":"by request","key":"suspended","added":1803859200.0,"state":"pack"}', 1, NULL, NULL, NULL, 'suspended');
INSERT INTO chainsched_work VALUES (405824640781115414, 'chain	ship	pack', 'delayed', 0, 1803873600, NULL, NULL, NULL, 'ship', 'delayed', 'pack', NULL, NULL, NULL, '{"name":"ship","due":1803873600.0,"origin":"once","ready_at":1803873600.0,"reason":"its start time","key":"delayed","added":1803859200.0,"state":"pack"}', 0, NULL, NULL, NULL, 'delayed');
INSERT INTO chainsched_work VALUES (405824640767524886, 'chain	ship	pack', 'failed', 0, NULL, NULL, NULL, NULL, 'ship', 'failed', 'pack', NULL, 1803859200, NULL, '{"name":"ship","due":1803859200.0,"origin":"once","params":"{\"fails\":true}","claims":1,"key":"failed","added":1803859200.0,"state":"pack","ended":1803859200.0,"error":"ValueError: out of boxes","endings":1}', 2, NULL, NULL, NULL, 'failed');
INSERT INTO chainsched_work VALUES (405824640764309526, 'chain	ship	send', 'succeeded', 0, NULL, NULL, NULL, NULL, 'ship', 'succeeded', 'send', NULL, 1803859200, '{"text":"na\u00efve","day":{"$chainsched":["date","2027-03-01"]},"moment":{"$chainsched":["datetime","2027-03-01T00:00:00+00:00",null,0]},"length":{"$chainsched":["timedelta",0,90,0]},"price":{"$chainsched":["decimal","1.10"]},"id":{"$chainsched":["uuid","00000000-0000-0000-0000-000000000007"]},"path":{"$chainsched":["path","in/a.csv"]}}', '{"name":"ship","due":1803859200.0,"origin":"once","ready_since":1803859200.0,"claims":2,"key":"succeeded","added":1803859200.0,"state":"send","title":"The first","ended":1803859200.0,"reached_end":true,"moves":2,"endings":1}', 4, NULL, NULL, NULL, 'succeeded	the first');
INSERT INTO chainsched_work VALUES (405824641006166038, 'chain	retry	pack', 'delayed', 0, 1803875100, NULL, NULL, NULL, 'retry', 'retrying', 'pack', NULL, NULL, NULL, '{"name":"retry","due":1803867900.0,"origin":"once","params":"{\"fails\":true}","attempt":2,"ready_at":1803875100.0,"delayed_at":1803867900.0,"reason":"attempt 2, after ValueError: out of boxes","claims":1,"on_interrupt":"rerun","key":"retrying","added":1803867900.0,"state":"pack"}', 2, NULL, NULL, NULL, 'retrying');
INSERT INTO chainsched_work VALUES (405824641015848982, 'chain	ship	send', 'ready', 0, NULL, 'chain	ship	send
16
', NULL, NULL, 'ship', 'at a stopped node', 'send', NULL, NULL, NULL, '{"name":"ship","due":1803867900.0,"origin":"once","ready_since":1803867900.0,"holds":[["orders:ship",5,false,0,null]],"claims":1,"key":"at a stopped node","added":1803867900.0,"state":"send","moves":1}', 2, NULL, NULL, NULL, 'at a stopped node');
INSERT INTO chainsched_work VALUES (405824641008316438, 'chain	fan	double', 'joining', 0, NULL, 'fork:405824641008316438', NULL, NULL, 'fan', 'forked', 'double', NULL, NULL, '[1,3600,2]', '{"name":"fan","due":1803867900.0,"origin":"once","ready_since":1803867900.0,"key":"forked","added":1803867900.0,"state":"double","branches":3,"over":[null]}', 2, NULL, NULL, NULL, 'forked');
INSERT INTO chainsched_work VALUES (405824641031335958, 'chain	fan/double/1	double', 'succeeded', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 405824641008316438, NULL, '2', '{"name":"fan/double/1","due":1803867900.0,"origin":"once","ready_since":1803867900.0,"claims":1,"key":"forked/1","added":1803867900.0,"state":"double","ended":1803867901.0,"reached_end":true,"moves":1,"parent":405824641008316438,"root":405824641008316438,"endings":1}', 1, NULL, NULL, NULL, NULL);
INSERT INTO chainsched_work VALUES (405824641031495702, 'chain	fan/double/1	double', 'succeeded', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 405824641008316438, NULL, '4', '{"name":"fan/double/1","due":1803867900.0,"origin":"once","ready_since":1803867900.0,"claims":1,"key":"forked/3","added":1803867900.0,"state":"double","ended":1803867902.0,"reached_end":true,"moves":1,"parent":405824641008316438,"root":405824641008316438,"endings":1}', 1, NULL, NULL, NULL, NULL);
INSERT INTO chainsched_work VALUES (405824641087303702, 'chain	ship	pack', 'ready', -3, NULL, 'chain	ship	pack
0
', NULL, NULL, 'ship', 'waiting', 'pack', NULL, NULL, '{"text":"na\u00efve","day":{"$chainsched":["date","2027-03-01"]},"moment":{"$chainsched":["datetime","2027-03-01T00:00:00+00:00",null,0]},"length":{"$chainsched":["timedelta",0,90,0]},"price":{"$chainsched":["decimal","1.10"]},"id":{"$chainsched":["uuid","00000000-0000-0000-0000-000000000007"]},"path":{"$chainsched":["path","in/a.csv"]}}', '{"name":"ship","due":1803868200.0,"origin":"once","priority":3,"key":"waiting","added":1803868200.0,"state":"pack"}', 0, NULL, NULL, NULL, 'waiting');
INSERT INTO chainsched_work VALUES (405824641031450646, 'chain	fan/double/1	double', 'ready', 0, NULL, 'chain	fan/double/1	double
0
', NULL, NULL, NULL, NULL, NULL, 405824641008316438, NULL, '3600', '{"name":"fan/double/1","due":1803867900.0,"origin":"once","ready_since":1803868200.0,"claims":1,"key":"forked/2","added":1803867900.0,"state":"double","parent":405824641008316438,"root":405824641008316438}', 1, NULL, NULL, NULL, NULL);
SELECT pg_catalog.setval('chainsched_runs_seq_seq', 4, true);
SELECT pg_catalog.setval('chainsched_steps_seq_seq', 8, true);
ALTER TABLE ONLY chainsched_absent
    ADD CONSTRAINT chainsched_absent_pkey PRIMARY KEY (id);
ALTER TABLE ONLY chainsched_entries
    ADD CONSTRAINT chainsched_entries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY chainsched_failures
    ADD CONSTRAINT chainsched_failures_pkey PRIMARY KEY (work);
ALTER TABLE ONLY chainsched_holds
    ADD CONSTRAINT chainsched_holds_pkey PRIMARY KEY (resource, work);
ALTER TABLE ONLY chainsched_journal
    ADD CONSTRAINT chainsched_journal_pkey PRIMARY KEY (topic, id);
ALTER TABLE ONLY chainsched_members
    ADD CONSTRAINT chainsched_members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY chainsched_notes
    ADD CONSTRAINT chainsched_notes_pkey PRIMARY KEY (scope, key);
ALTER TABLE ONLY chainsched_receipts
    ADD CONSTRAINT chainsched_receipts_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY chainsched_runs
    ADD CONSTRAINT chainsched_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY chainsched_steps
    ADD CONSTRAINT chainsched_steps_pkey PRIMARY KEY (root, seq);
ALTER TABLE ONLY chainsched_tallies
    ADD CONSTRAINT chainsched_tallies_pkey PRIMARY KEY (span, name, start);
ALTER TABLE ONLY chainsched_work
    ADD CONSTRAINT chainsched_work_pkey PRIMARY KEY (id);
CREATE INDEX chainsched_absent_since ON chainsched_absent USING btree (since);
CREATE INDEX chainsched_active ON chainsched_work USING btree (entry, id) WHERE (entry IS NOT NULL);
CREATE INDEX chainsched_awaiting ON chainsched_work USING btree (queue, id) WHERE (status = 'awaiting'::text);
CREATE INDEX chainsched_branches ON chainsched_work USING btree (parent, id) WHERE (parent IS NOT NULL);
CREATE INDEX chainsched_coming ON chainsched_entries USING btree (next_due) WHERE (next_due IS NOT NULL);
CREATE INDEX chainsched_delayed ON chainsched_work USING btree (ready_at) WHERE (ready_at IS NOT NULL);
CREATE INDEX chainsched_ended ON chainsched_work USING btree (ended) WHERE (ended IS NOT NULL);
CREATE INDEX chainsched_expiring ON chainsched_holds USING btree (expires) WHERE (expires IS NOT NULL);
CREATE INDEX chainsched_failures_ended ON chainsched_failures USING btree (ended);
CREATE INDEX chainsched_failures_entry ON chainsched_failures USING btree (entry, due) WHERE (entry IS NOT NULL);
CREATE INDEX chainsched_failures_name ON chainsched_failures USING btree (name, ended);
CREATE INDEX chainsched_fired ON chainsched_entries USING btree (last_due) WHERE (last_due IS NOT NULL);
CREATE INDEX chainsched_journal_written ON chainsched_journal USING btree (written);
CREATE UNIQUE INDEX chainsched_keys ON chainsched_work USING btree (key, chain) WHERE (key IS NOT NULL);
CREATE INDEX chainsched_open ON chainsched_work USING btree (parent, id) WHERE ((parent IS NOT NULL) AND (status <> ALL (ARRAY['succeeded'::text, 'failed'::text, 'cancelled'::text])));
CREATE INDEX chainsched_orders ON chainsched_work USING btree (chain, status, state, id) WHERE ((chain IS NOT NULL) AND (status <> 'running'::text));
CREATE INDEX chainsched_owned ON chainsched_work USING btree (owner) WHERE (owner IS NOT NULL);
CREATE INDEX chainsched_put_off ON chainsched_work USING btree (ready_at) WHERE ((status = 'delayed'::text) AND (state IS NULL) AND (parent IS NULL));
CREATE INDEX chainsched_ready ON chainsched_work USING btree (line, rank, id) WHERE (status = 'ready'::text);
CREATE INDEX chainsched_revised ON chainsched_entries USING btree (revision) WHERE (revision IS NOT NULL);
CREATE INDEX chainsched_runs_due ON chainsched_runs USING btree (due);
CREATE INDEX chainsched_runs_entry ON chainsched_runs USING btree (entry, seq);
CREATE INDEX chainsched_runs_entry_due ON chainsched_runs USING btree (entry, due);
CREATE INDEX chainsched_runs_name ON chainsched_runs USING btree (name, seq);
CREATE INDEX chainsched_runs_name_due ON chainsched_runs USING btree (name, due);
CREATE INDEX chainsched_runs_outcome ON chainsched_runs USING btree (outcome, seq);
CREATE INDEX chainsched_runs_outcome_due ON chainsched_runs USING btree (outcome, due);
CREATE INDEX chainsched_runs_work ON chainsched_runs USING btree (work, seq);
CREATE INDEX chainsched_steps_name ON chainsched_steps USING btree (name, ended);
CREATE INDEX chainsched_steps_outcome ON chainsched_steps USING btree (outcome, ended) WHERE (outcome <> 'succeeded'::text);
CREATE INDEX chainsched_tallies_start ON chainsched_tallies USING btree (span, start, name, runs, failures);
CREATE INDEX chainsched_tied ON chainsched_work USING btree (tied) WHERE (tied IS NOT NULL);
CREATE UNIQUE INDEX chainsched_unique ON chainsched_work USING btree (key) WHERE ((key IS NOT NULL) AND (state IS NULL));
CREATE INDEX chainsched_waiting ON chainsched_work USING btree (line, id) WHERE ((line IS NOT NULL) AND (status <> 'ready'::text));
CREATE INDEX chainsched_waking ON chainsched_entries USING btree (name, wake) WHERE (wake IS NOT NULL);
CREATE INDEX chainsched_words ON chainsched_work USING btree (id, words) WHERE (words IS NOT NULL);
