CREATE TABLE chainsched_entries (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    next_due double precision,
    wake double precision,
    last_due double precision,
    revision bigint,
    data text NOT NULL
);
CREATE TABLE chainsched_holds (
    resource text NOT NULL COLLATE pg_catalog."C",
    work bigint NOT NULL,
    exclusive integer NOT NULL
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
CREATE TABLE chainsched_runs (
    seq bigint NOT NULL,
    work bigint NOT NULL,
    entry text COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    due double precision NOT NULL,
    ended double precision NOT NULL,
    outcome text NOT NULL COLLATE pg_catalog."C",
    data text NOT NULL,
    log bytea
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
    version integer NOT NULL
);
CREATE TABLE chainsched_steps (
    seq bigint NOT NULL,
    root bigint NOT NULL,
    data text NOT NULL,
    log bytea
);
ALTER TABLE chainsched_steps ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME chainsched_steps_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
    data text NOT NULL
);
INSERT INTO chainsched_entries VALUES ('entry', 'declared', 1830297600, NULL, NULL, 1, '{"declared":1798895108.0370467,"next_due":1830297600.0,"wake":1830297600.0,"revision":1,"hints":{"rules":["queue","once",60.0,null],"params":null,"arguments":null,"payload":null,"order":null,"queue":"local\t"},"zone":"UTC","trigger":"{\"kind\":\"pattern\",\"text\":\"0 0 1 1 *\",\"dialect\":\"cron4j\"}"}');
INSERT INTO chainsched_holds VALUES ('lock:lock', 405074362573777068, 1);
INSERT INTO chainsched_holds VALUES ('lock:pool', 405074362632349868, 0);
INSERT INTO chainsched_holds VALUES ('instances:instances-step', 405074362633828524, 0);
INSERT INTO chainsched_holds VALUES ('orders:few', 405074362639706284, 0);
INSERT INTO chainsched_members VALUES ('old-host:14855:6c92dbb1', '{"id":"old-host:14855:6c92dbb1","host":"old-host","pid":14855,"birth":null,"started":1798895108.0370467,"heartbeat":1798895108.03678,"expires":1798895138.03678}');
INSERT INTO chainsched_notes VALUES ('queues', 'old-host:14855:6c92dbb1', '["chain\tboth\t","chain\tboth\tboth-step","chain\tfan\t","chain\tfan\tfork","chain\tfan/fork/1\t","chain\tfan/fork/1\tbranch","chain\tfew\t","chain\tfew\tfew-step","chain\tinstances\t","chain\tinstances\tinstances-step","chain\tlocked\t","chain\tlocked\tlocked-step","chain\tplain\t","chain\tplain\tplain-step","chain\tshared\t","chain\tshared\tshared-step","chain\tstopped\t","chain\tstopped\tstopped-step","job\tjob"]');
INSERT INTO chainsched_notes VALUES ('labels', 'old-host:14855:6c92dbb1', '{"job":"job","fan":"fan","fan/fork/1":"fan/fork/1","stopped":"stopped","few":"few","instances":"instances","shared":"shared","both":"both","locked":"locked","plain":"plain"}');
INSERT INTO chainsched_notes VALUES ('outlines', 'old-host:14855:6c92dbb1', '{"fan":{"title":null,"nodes":[{"state":"fork","kind":"fork","task":null}],"edges":[]},"stopped":{"title":null,"nodes":[{"state":"stopped-step","kind":"job","task":"stopped-step"}],"edges":[]},"few":{"title":null,"nodes":[{"state":"few-step","kind":"job","task":"few-step"}],"edges":[]},"instances":{"title":null,"nodes":[{"state":"instances-step","kind":"job","task":"instances-step"}],"edges":[]},"shared":{"title":null,"nodes":[{"state":"shared-step","kind":"job","task":"shared-step"}],"edges":[]},"both":{"title":null,"nodes":[{"state":"both-step","kind":"job","task":"both-step"}],"edges":[]},"locked":{"title":null,"nodes":[{"state":"locked-step","kind":"job","task":"locked-step"}],"edges":[]},"plain":{"title":null,"nodes":[{"state":"plain-step","kind":"job","task":"plain-step"}],"edges":[]}}');
INSERT INTO chainsched_notes VALUES ('', 'revision', '1');
INSERT INTO chainsched_notes VALUES ('', 'stopped	stopped-step', '"by request"');
INSERT INTO chainsched_schema VALUES (1);
INSERT INTO chainsched_steps OVERRIDING SYSTEM VALUE VALUES (1, 405074362734418092, '[405074362756913324,null,"branch",1798895108.0894394,1798895108.0976176,1798895108.0976453,1,"succeeded",null,false,null,1,null,["fan/fork/1","forked/1","branch"],405074362734418092]', NULL);
INSERT INTO chainsched_work VALUES (405074362573777068, 'chain	locked	locked-step', 'running', 0, NULL, NULL, NULL, 1, 'locked', 'first', 'locked-step', NULL, NULL, NULL, '{"name":"locked","due":1798895108.0502334,"origin":"once","holds":[["lock:lock",null,true]],"owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.0652966,"key":"first","added":1798895108.0502334,"state":"locked-step"}');
INSERT INTO chainsched_work VALUES (405074362629802156, 'chain	both	both-step', 'blocked', 0, NULL, 'lock:lock', NULL, 1, 'both', 'first', 'both-step', NULL, NULL, NULL, '{"name":"both","due":1798895108.063912,"origin":"once","waits_for":"lock:lock","wants":["lock:lock",null,true],"key":"first","added":1798895108.063912,"state":"both-step"}');
INSERT INTO chainsched_work VALUES (405074362632349868, 'chain	shared	shared-step', 'running', 0, NULL, NULL, NULL, 1, 'shared', 'first', 'shared-step', NULL, NULL, NULL, '{"name":"shared","due":1798895108.064536,"origin":"once","holds":[["lock:pool",1,false]],"owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.0719755,"key":"first","added":1798895108.064536,"state":"shared-step"}');
INSERT INTO chainsched_work VALUES (405074362633828524, 'chain	instances	instances-step', 'running', 0, NULL, NULL, NULL, 1, 'instances', 'first', 'instances-step', NULL, NULL, NULL, '{"name":"instances","due":1798895108.0648975,"origin":"once","holds":[["instances:instances-step",1,false]],"owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.0719755,"key":"first","added":1798895108.0648975,"state":"instances-step"}');
INSERT INTO chainsched_work VALUES (405074362639706284, 'chain	few	few-step', 'running', 0, NULL, NULL, NULL, 1, 'few', 'first', 'few-step', NULL, NULL, NULL, '{"name":"few","due":1798895108.0663323,"origin":"once","holds":[["orders:few",1,false]],"owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.0719755,"key":"first","added":1798895108.0663323,"state":"few-step"}');
INSERT INTO chainsched_work VALUES (405074362642012332, 'chain	stopped	stopped-step', 'blocked', 0, NULL, 'stopped	stopped-step', NULL, NULL, 'stopped', 'first', 'stopped-step', NULL, NULL, NULL, '{"name":"stopped","due":1798895108.0668957,"origin":"once","waits_for":"stopped\tstopped-step","key":"first","added":1798895108.0668957,"state":"stopped-step"}');
INSERT INTO chainsched_work VALUES (405074362700544172, 'local	', 'running', 0, NULL, NULL, 'entry', 1, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"declared","due":1798895108.0802743,"origin":"launch","entry":"entry","home":"old-host:14855:6c92dbb1","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.083625}');
INSERT INTO chainsched_work VALUES (405074362704574636, 'chain	locked	locked-step', 'blocked', 0, NULL, 'lock:lock', NULL, 1, 'locked', 'second', 'locked-step', NULL, NULL, NULL, '{"name":"locked","due":1798895108.082168,"origin":"once","waits_for":"lock:lock","wants":["lock:lock",null,true],"key":"second","added":1798895108.082168,"state":"locked-step"}');
INSERT INTO chainsched_work VALUES (405074362732210348, 'local	', 'blocked', 0, NULL, 'entry:entry', 'entry', 1, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"declared","due":1798895108.0882945,"origin":"launch","entry":"entry","is_queued":true,"waits_for":"entry:entry","home":"old-host:14855:6c92dbb1"}');
INSERT INTO chainsched_work VALUES (405074362707191980, 'chain	both	both-step', 'blocked', 0, NULL, 'lock:lock', NULL, 1, 'both', 'second', 'both-step', NULL, NULL, NULL, '{"name":"both","due":1798895108.0828078,"origin":"once","waits_for":"lock:lock","wants":["lock:lock",null,true],"key":"second","added":1798895108.0828078,"state":"both-step"}');
INSERT INTO chainsched_work VALUES (405074362709575852, 'chain	shared	shared-step', 'blocked', 0, NULL, 'lock:pool', NULL, 1, 'shared', 'second', 'shared-step', NULL, NULL, NULL, '{"name":"shared","due":1798895108.0833905,"origin":"once","waits_for":"lock:pool","wants":["lock:pool",1,false],"key":"second","added":1798895108.0833905,"state":"shared-step"}');
INSERT INTO chainsched_work VALUES (405074362715371692, 'chain	instances	instances-step', 'blocked', 0, NULL, 'instances:instances-step', NULL, 1, 'instances', 'second', 'instances-step', NULL, NULL, NULL, '{"name":"instances","due":1798895108.084805,"origin":"once","waits_for":"instances:instances-step","wants":["instances:instances-step",1,false],"key":"second","added":1798895108.084805,"state":"instances-step"}');
INSERT INTO chainsched_work VALUES (405074362717391020, 'chain	few	few-step', 'blocked', 0, NULL, 'orders:few', NULL, 1, 'few', 'second', 'few-step', NULL, NULL, NULL, '{"name":"few","due":1798895108.0852985,"origin":"once","waits_for":"orders:few","wants":["orders:few",1,false],"key":"second","added":1798895108.0852985,"state":"few-step"}');
INSERT INTO chainsched_work VALUES (405074362720024748, 'chain	stopped	stopped-step', 'blocked', 0, NULL, 'stopped	stopped-step', NULL, NULL, 'stopped', 'second', 'stopped-step', NULL, NULL, NULL, '{"name":"stopped","due":1798895108.0859416,"origin":"once","waits_for":"stopped\tstopped-step","key":"second","added":1798895108.0859416,"state":"stopped-step"}');
INSERT INTO chainsched_work VALUES (405074362757044396, 'chain	fan/fork/1	branch', 'running', 0, NULL, NULL, NULL, 1, NULL, NULL, NULL, 405074362734418092, NULL, '"slow"', '{"name":"fan/fork/1","due":1798895108.0894394,"origin":"once","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.0907693,"key":"forked/2","added":1798895108.0907693,"state":"branch","parent":405074362734418092,"root":405074362734418092}');
INSERT INTO chainsched_work VALUES (405074362756913324, 'chain	fan/fork/1	branch', 'succeeded', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 405074362734418092, NULL, '"quick"', '{"name":"fan/fork/1","due":1798895108.0894394,"origin":"once","claims":1,"started":1798895108.0907693,"key":"forked/1","added":1798895108.0907693,"state":"branch","ended":1798895108.099384,"reached_end":true,"moves":1,"parent":405074362734418092,"root":405074362734418092}');
INSERT INTO chainsched_work VALUES (405074362734418092, 'chain	fan	fork', 'joining', 0, NULL, NULL, NULL, NULL, 'fan', 'forked', 'fork', NULL, NULL, '["quick","slow"]', '{"name":"fan","due":1798895108.0894394,"origin":"once","key":"forked","added":1798895108.0894394,"state":"fork","branches":2,"remaining":1}');
INSERT INTO chainsched_work VALUES (405074362770196652, 'job	job', 'running', 0, NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"job","due":1798895108.0981853,"origin":"launch","home":"old-host:14855:6c92dbb1","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.099384}');
INSERT INTO chainsched_work VALUES (405074362792573100, 'job	job', 'delayed', 0, 4952495108.098777, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"job","due":4952495108.098777,"origin":"launch","ready_at":4952495108.098777,"reason":"its start time","home":"old-host:14855:6c92dbb1"}');
INSERT INTO chainsched_work VALUES (405074362801813676, 'local	', 'running', 0, NULL, NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"unnamed","due":1798895108.1059082,"origin":"launch","home":"old-host:14855:6c92dbb1","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.1090147}');
INSERT INTO chainsched_work VALUES (405074362736838828, 'chain	plain	plain-step', 'running', 0, NULL, NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"plain","due":1798895108.0900466,"origin":"once","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.099384,"request":"cancel","key":"replaced","added":1798895108.0900466,"state":"plain-step","replaced":true}');
INSERT INTO chainsched_work VALUES (405074362850478252, 'chain	plain	plain-step', 'blocked', 0, NULL, 'work:405074362736838828', NULL, NULL, 'plain', 'replaced', 'plain-step', NULL, NULL, NULL, '{"name":"plain","due":1798895108.1177893,"origin":"once","waits_for":"work:405074362736838828","key":"replaced","added":1798895108.1177893,"state":"plain-step","after":405074362736838828}');
INSERT INTO chainsched_work VALUES (405074362738342060, 'chain	plain	plain-step', 'running', 0, NULL, NULL, NULL, 2, 'plain', 'cancelled', 'plain-step', NULL, NULL, NULL, '{"name":"plain","due":1798895108.0904143,"origin":"once","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.099384,"request":"cancel","key":"cancelled","added":1798895108.0904143,"state":"plain-step"}');
INSERT INTO chainsched_work VALUES (405074362741414060, 'chain	plain	plain-step', 'running', 0, NULL, NULL, NULL, 2, 'plain', 'suspended', 'plain-step', NULL, NULL, NULL, '{"name":"plain","due":1798895108.0911622,"origin":"once","owner":"old-host:14855:6c92dbb1","claims":1,"started":1798895108.099384,"request":"suspend","key":"suspended","added":1798895108.0911622,"state":"plain-step"}');
SELECT pg_catalog.setval('chainsched_runs_seq_seq', 1, false);
SELECT pg_catalog.setval('chainsched_steps_seq_seq', 1, true);
ALTER TABLE ONLY chainsched_entries
    ADD CONSTRAINT chainsched_entries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY chainsched_holds
    ADD CONSTRAINT chainsched_holds_pkey PRIMARY KEY (resource, work);
ALTER TABLE ONLY chainsched_members
    ADD CONSTRAINT chainsched_members_pkey PRIMARY KEY (id);
ALTER TABLE ONLY chainsched_notes
    ADD CONSTRAINT chainsched_notes_pkey PRIMARY KEY (scope, key);
ALTER TABLE ONLY chainsched_runs
    ADD CONSTRAINT chainsched_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY chainsched_steps
    ADD CONSTRAINT chainsched_steps_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY chainsched_work
    ADD CONSTRAINT chainsched_work_pkey PRIMARY KEY (id);
CREATE INDEX chainsched_active ON chainsched_work USING btree (entry, id) WHERE (entry IS NOT NULL);
CREATE INDEX chainsched_branches ON chainsched_work USING btree (parent, id) WHERE (parent IS NOT NULL);
CREATE INDEX chainsched_coming ON chainsched_entries USING btree (next_due) WHERE (next_due IS NOT NULL);
CREATE INDEX chainsched_delayed ON chainsched_work USING btree (ready_at) WHERE (ready_at IS NOT NULL);
CREATE INDEX chainsched_ended ON chainsched_work USING btree (ended) WHERE (ended IS NOT NULL);
CREATE INDEX chainsched_fired ON chainsched_entries USING btree (last_due) WHERE (last_due IS NOT NULL);
CREATE UNIQUE INDEX chainsched_keys ON chainsched_work USING btree (chain, key) WHERE (chain IS NOT NULL);
CREATE INDEX chainsched_lines ON chainsched_work USING btree (line, rank, id) WHERE (line IS NOT NULL);
CREATE INDEX chainsched_orders ON chainsched_work USING btree (chain, status, state, id) WHERE (chain IS NOT NULL);
CREATE INDEX chainsched_ready ON chainsched_work USING btree (queue, rank, id) WHERE (status = 'ready'::text);
CREATE INDEX chainsched_revised ON chainsched_entries USING btree (revision) WHERE (revision IS NOT NULL);
CREATE INDEX chainsched_runs_due ON chainsched_runs USING btree (due);
CREATE INDEX chainsched_runs_entry ON chainsched_runs USING btree (entry, seq);
CREATE INDEX chainsched_runs_entry_due ON chainsched_runs USING btree (entry, due);
CREATE INDEX chainsched_runs_name ON chainsched_runs USING btree (name, seq);
CREATE INDEX chainsched_runs_name_due ON chainsched_runs USING btree (name, due);
CREATE INDEX chainsched_runs_outcome ON chainsched_runs USING btree (outcome, seq);
CREATE INDEX chainsched_runs_outcome_due ON chainsched_runs USING btree (outcome, due);
CREATE INDEX chainsched_runs_work ON chainsched_runs USING btree (work, seq);
CREATE INDEX chainsched_steps_root ON chainsched_steps USING btree (root, seq);
CREATE INDEX chainsched_tied ON chainsched_work USING btree (tied) WHERE (tied IS NOT NULL);
CREATE INDEX chainsched_waking ON chainsched_entries USING btree (name, wake) WHERE (wake IS NOT NULL);
