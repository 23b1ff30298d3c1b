-- Jobs that can be renamed, the names that each source has had, and claims that do not read the whole queue.

ALTER TABLE siltline.revisions
    DROP CONSTRAINT revisions_job_fkey, ADD FOREIGN KEY (job) REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE CASCADE;
ALTER TABLE siltline.dependencies
    DROP CONSTRAINT dependencies_job_fkey, ADD FOREIGN KEY (job) REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE CASCADE,
    DROP CONSTRAINT dependencies_upstream_fkey,
    ADD FOREIGN KEY (upstream) REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE CASCADE;
CREATE INDEX ON siltline.dependencies (upstream, job);
ALTER TABLE siltline.targets
    DROP CONSTRAINT targets_job_fkey, ADD FOREIGN KEY (job) REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE SET NULL;
ALTER TABLE siltline.undo
    DROP CONSTRAINT undo_job_fkey, ADD FOREIGN KEY (job) REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE CASCADE;

-- Sources know a job by `reader`, which a rename leaves alone.
ALTER TABLE siltline.jobs ADD reader text UNIQUE;
UPDATE siltline.jobs SET reader = name;
ALTER TABLE siltline.jobs ALTER reader SET NOT NULL;
ALTER TABLE siltline.releases ADD reader text;
UPDATE siltline.releases SET reader = job;
ALTER TABLE siltline.releases ALTER reader SET NOT NULL;
CREATE INDEX ON siltline.releases (reader);

-- The reader that a job has, or would get: its name, numbered while a renamed job still goes by that.
CREATE FUNCTION siltline.reader_of(job_name text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    free text := (SELECT reader FROM siltline.jobs WHERE name = job_name);
    number integer := 1;
BEGIN
    IF free IS NOT NULL THEN
        RETURN free;
    END IF;
    free := job_name;
    WHILE EXISTS (SELECT FROM siltline.jobs WHERE reader = free)
       OR EXISTS (SELECT FROM siltline.releases WHERE reader = free AND job <> job_name) LOOP
        number := number + 1;
        free := job_name || '/' || number;
    END LOOP;
    RETURN free;
END
$$;

CREATE FUNCTION siltline.name_reader() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.reader := siltline.reader_of(NEW.name);
    RETURN NEW;
END
$$;

CREATE TRIGGER name_reader BEFORE INSERT ON siltline.jobs FOR EACH ROW EXECUTE FUNCTION siltline.name_reader();

CREATE OR REPLACE FUNCTION siltline.note_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.definition -> 'extract' ->> 'method' = 'trigger'
       AND (OLD.last_success_at IS NOT NULL OR EXISTS (SELECT FROM siltline.runs WHERE job = OLD.name)) THEN
        INSERT INTO siltline.releases (job, reader, definition, connection)
        VALUES (OLD.name, OLD.reader, OLD.definition,
                (SELECT definition FROM siltline.connections WHERE name = OLD.connection));
    END IF;
    RETURN NULL;
END
$$;

-- Each name and target that a source has been loaded under. It outlives the job. What is not known is empty, and so is
-- the table of a query.
CREATE TABLE siltline.origins (
    job          text,
    target       text,
    connection   text,
    source_table text,
    PRIMARY KEY (job, target, connection, source_table)
);

INSERT INTO siltline.origins
SELECT job, target, coalesce(source ->> 'connection', ''), coalesce(source ->> 'table', '')
  FROM (SELECT job, definition -> 'target' ->> 'table', definition -> 'source' FROM siltline.revisions
         UNION ALL
        SELECT coalesce((SELECT job FROM siltline.runs WHERE id = run_id), ''), format('%I.%I', schema_name, table_name),
               checkpoint -> 'definition' -> 'source'
          FROM siltline.targets WHERE job IS NULL) AS known (job, target, source)
    ON CONFLICT DO NOTHING;

-- A waiting run has these from its job, so that one index gives each connection's next run.
ALTER TABLE siltline.runs ADD connection text, ADD priority integer;
UPDATE siltline.runs SET connection = jobs.connection, priority = jobs.priority
  FROM siltline.jobs WHERE name = job AND status = 'queued';
CREATE INDEX runs_next ON siltline.runs (connection, priority DESC, id) WHERE status = 'queued';

CREATE FUNCTION siltline.rank_run() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    SELECT connection, priority INTO NEW.connection, NEW.priority FROM siltline.jobs WHERE name = NEW.job;
    RETURN NEW;
END
$$;

CREATE TRIGGER rank BEFORE INSERT OR UPDATE OF status ON siltline.runs
    FOR EACH ROW WHEN (NEW.status = 'queued') EXECUTE FUNCTION siltline.rank_run();

CREATE FUNCTION siltline.rank_runs_anew() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE siltline.runs SET connection = NEW.connection, priority = NEW.priority WHERE job = NEW.name AND status = 'queued';
    RETURN NULL;
END
$$;

CREATE TRIGGER rank_runs AFTER UPDATE OF connection, priority ON siltline.jobs
    FOR EACH ROW WHEN ((OLD.connection, OLD.priority) <> (NEW.connection, NEW.priority))
    EXECUTE FUNCTION siltline.rank_runs_anew();

-- Hands the calling backend the next run that reads none of the `avoided` connections. Claims take turns, so that a
-- connection's limit holds across daemons; as one call, a claim cannot be left half done by a client that freezes.
-- The queue fills faster than its statistics follow, so the planner is held to the indexes and their order.
CREATE OR REPLACE FUNCTION siltline.claim_run(avoided text[])
RETURNS TABLE (run_id bigint, attempt integer, job text, definition json, request jsonb, reverts bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    closed text[];
    source text;
    head record;
    chosen record;
    is_found boolean := false;
BEGIN
    SELECT connection INTO source FROM siltline.runs WHERE status = 'queued' ORDER BY connection LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('siltline'), hashtext('claim'));
    -- The load's own commit makes the claim durable.
    SET LOCAL synchronous_commit = off;

    closed := avoided || ARRAY(
        SELECT name
          FROM (SELECT (SELECT connection FROM siltline.jobs WHERE name = job) AS name, count(*) AS runs
                  FROM siltline.runs WHERE status = 'running' GROUP BY 1) AS busy
         WHERE runs >= (SELECT max_concurrent_runs FROM siltline.connections WHERE name = busy.name));

    -- Each connection is asked for its next run, so that one at its limit costs nothing, however many wait for it.
    WHILE source IS NOT NULL LOOP
        IF source <> ALL (closed) THEN
            SELECT run.id, run.attempt + 1 AS attempt, run.job, run.request, run.reverts, run.loads, run.priority,
                   job.definition, job.revision
              INTO head
              FROM siltline.runs AS run,
                   LATERAL (SELECT definition, revision FROM siltline.jobs WHERE name = run.job AND connection <> ALL (closed)
                               FOR NO KEY UPDATE SKIP LOCKED) AS job
             WHERE run.connection = source AND run.status = 'queued'
               AND (run.retry_at IS NULL OR run.retry_at <= clock_timestamp())
               AND run.id = (SELECT id FROM siltline.runs WHERE job = ANY (ARRAY[run.job]) AND status = 'queued'
                              ORDER BY job, id LIMIT 1)
               AND (SELECT id FROM siltline.runs WHERE job = run.job AND status = 'running') IS NULL
             ORDER BY run.priority DESC, run.id
             LIMIT 1
               FOR NO KEY UPDATE OF run SKIP LOCKED;
            IF FOUND AND NOT is_found THEN
                chosen := head;
                is_found := true;
            ELSIF FOUND THEN
                IF (head.priority, chosen.id) > (chosen.priority, head.id) THEN
                    chosen := head;
                END IF;
            END IF;
        END IF;
        SELECT connection INTO source FROM siltline.runs
         WHERE status = 'queued' AND connection > source ORDER BY connection LIMIT 1;
    END LOOP;
    IF NOT is_found THEN
        RETURN;
    END IF;

    UPDATE siltline.runs
       SET status = 'running', attempt = chosen.attempt, revision = chosen.revision, retry_at = NULL,
           started_at = coalesce(started_at, clock_timestamp())
     WHERE id = chosen.id;

    DELETE FROM siltline.leases WHERE run_id = chosen.id;
    INSERT INTO siltline.leases (run_id, attempt, backend_pid, backend_start, renewed_at)
    SELECT chosen.id, chosen.attempt, pid, backend_start, clock_timestamp()
      FROM pg_stat_get_activity(pg_backend_pid());

    -- By this name a takeover tells that a pooler has not passed the backend on.
    PERFORM set_config('application_name', 'siltline run ' || chosen.id, false);

    IF chosen.loads AND NOT chosen.request ? 'window' THEN
        UPDATE siltline.dependencies
           SET seen_run_id = (SELECT last_success_run_id FROM siltline.jobs WHERE name = upstream)
         WHERE job = chosen.job;
    END IF;

    RETURN QUERY SELECT chosen.id, chosen.attempt, chosen.job, chosen.definition, chosen.request, chosen.reverts;
END
$$;
