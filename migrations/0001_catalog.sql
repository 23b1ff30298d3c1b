-- Connections, jobs, the queue of runs, tokens and webhooks.
-- Documents are json, not jsonb: the order of a job's keys is the order of its columns.

CREATE TABLE siltline.connections (
    name                text PRIMARY KEY,
    definition          json NOT NULL,
    max_concurrent_runs integer CHECK (max_concurrent_runs > 0)
);

CREATE TABLE siltline.jobs (
    name                text PRIMARY KEY,
    definition          json NOT NULL,
    revision            integer NOT NULL,
    -- What the queue needs of the definition.
    connection          text NOT NULL,
    priority            integer NOT NULL,
    retries             integer NOT NULL,
    notify_url          text,
    notify_events       text[] NOT NULL,
    -- What other jobs may clash with or refer to.
    ties                text[] NOT NULL DEFAULT '{}',

    paused              boolean NOT NULL DEFAULT false,
    next_load_at        timestamptz,
    next_reconcile_at   timestamptz,
    last_success_run_id bigint NOT NULL DEFAULT 0,
    last_success_at     timestamptz,
    created_at          timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON siltline.jobs USING gin (ties) WITH (fastupdate = off);

CREATE TABLE siltline.revisions (
    job        text REFERENCES siltline.jobs ON DELETE CASCADE,
    revision   integer,
    definition json NOT NULL,
    saved_at   timestamptz NOT NULL DEFAULT now(),
    saved_by   text,
    PRIMARY KEY (job, revision)
);

-- A job's `after`. Run ids are compared, not times, because a success counts from its commit.
CREATE TABLE siltline.dependencies (
    job         text REFERENCES siltline.jobs ON DELETE CASCADE,
    upstream    text REFERENCES siltline.jobs ON DELETE CASCADE,
    seen_run_id bigint NOT NULL,
    PRIMARY KEY (job, upstream)
);

CREATE VIEW siltline.jobs_with_news AS
SELECT dependency.job AS name
  FROM siltline.dependencies AS dependency
  JOIN siltline.jobs AS upstream ON upstream.name = dependency.upstream
 GROUP BY dependency.job
HAVING bool_and(upstream.last_success_run_id > dependency.seen_run_id);

-- Runs outlive their job, so `job` is no foreign key.
CREATE TABLE siltline.runs (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job              text NOT NULL,
    revision         integer,
    origin           text NOT NULL CHECK (origin IN ('request', 'schedule', 'reconcile', 'after')),
    scheduled_for    timestamptz,
    requested_by     text,
    idempotency_key  text,
    request          jsonb NOT NULL,
    reverts          bigint,
    -- Neither a dry run, a verification nor a revert.
    loads            boolean NOT NULL GENERATED ALWAYS AS
                         (request ->> 'mode' IN ('load', 'full') AND NOT request @> '{"dry_run": true}') STORED,
    status           text NOT NULL DEFAULT 'queued'
                         CHECK (status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')),
    attempt          integer NOT NULL DEFAULT 0,
    cancel_requested boolean NOT NULL DEFAULT false,
    queued_at        timestamptz NOT NULL DEFAULT clock_timestamp(),
    retry_at         timestamptz,
    started_at       timestamptz,
    finished_at      timestamptz,
    counts           json,
    warnings         json NOT NULL DEFAULT '[]',
    statements       json NOT NULL DEFAULT '[]',
    samples          json NOT NULL DEFAULT '[]',
    error            json,
    failed_attempts  json[] NOT NULL DEFAULT '{}',
    CHECK ((finished_at IS NULL) = (status IN ('queued', 'running'))),
    CHECK ((error IS NOT NULL) = (status IN ('failed', 'cancelled')))
);

CREATE UNIQUE INDEX runs_one_at_a_time ON siltline.runs (job) WHERE status = 'running';
CREATE UNIQUE INDEX runs_idempotency ON siltline.runs (job, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_waiting ON siltline.runs (job, id) WHERE status = 'queued';
CREATE INDEX runs_by_job ON siltline.runs (job, id);
CREATE INDEX runs_unsuccessful ON siltline.runs (status, id) WHERE status IN ('failed', 'cancelled');
CREATE INDEX runs_by_end ON siltline.runs (finished_at) WHERE finished_at IS NOT NULL;

-- Apart from `runs`, whose row a load locks as it commits. Unlogged: no claim outlives a crash of the warehouse.
CREATE UNLOGGED TABLE siltline.leases (
    run_id        bigint PRIMARY KEY,
    attempt       integer NOT NULL,
    backend_pid   integer NOT NULL,
    backend_start timestamptz NOT NULL,
    renewed_at    timestamptz NOT NULL,
    phase         text NOT NULL DEFAULT 'preparing',
    counts        json
);

-- Revoked tokens stay, so that a running daemon knows that it was once closed.
CREATE TABLE siltline.tokens (
    digest     bytea PRIMARY KEY,
    name       text NOT NULL,
    role       text NOT NULL CHECK (role IN ('viewer', 'operator', 'admin')),
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

CREATE UNIQUE INDEX tokens_name ON siltline.tokens (name) WHERE revoked_at IS NULL;

-- Webhooks that are still owed.
CREATE TABLE siltline.webhooks (
    run_id   bigint PRIMARY KEY REFERENCES siltline.runs ON DELETE CASCADE,
    url      text NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    due_at   timestamptz NOT NULL DEFAULT now()
);

-- Whatever follows from a run's new status commits with it, whichever statement set it.
CREATE FUNCTION siltline.announce_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status = 'succeeded' AND NEW.loads THEN
        UPDATE siltline.jobs
           SET last_success_run_id = NEW.id, last_success_at = NEW.finished_at
         WHERE name = NEW.job;
    END IF;
    IF NEW.finished_at IS NOT NULL AND NOT NEW.request @> '{"dry_run": true}' THEN
        INSERT INTO siltline.webhooks (run_id, url)
        SELECT NEW.id, notify_url FROM siltline.jobs WHERE name = NEW.job AND NEW.status = ANY (notify_events);
    END IF;
    PERFORM pg_notify('siltline_runs', NEW.id::text);
    RETURN NULL;
END
$$;

CREATE TRIGGER announce AFTER INSERT OR UPDATE OF status ON siltline.runs
    FOR EACH ROW WHEN (NEW.status <> 'running') EXECUTE FUNCTION siltline.announce_run();

-- Hands the next run to the calling backend. Claims take turns, so that a connection's limit holds across daemons;
-- as one call, a claim cannot be left half done by a client that freezes.
CREATE FUNCTION siltline.claim_run()
RETURNS TABLE (run_id bigint, attempt integer, job text, definition json, request jsonb, reverts bigint)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    chosen record;
BEGIN
    IF NOT EXISTS (SELECT FROM siltline.runs WHERE status = 'queued') THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('siltline'), hashtext('claim'));
    -- The load's own commit makes the claim durable.
    SET LOCAL synchronous_commit = off;

    SELECT run.id, run.attempt + 1 AS attempt, run.job, run.request, run.reverts, run.loads,
           job.definition, job.revision
      INTO chosen
      FROM siltline.runs AS run
      JOIN siltline.jobs AS job ON job.name = run.job
     WHERE run.id = ANY (ARRAY(SELECT min(id) FROM siltline.runs WHERE status = 'queued' GROUP BY job))
       AND run.status = 'queued'
       AND (run.retry_at IS NULL OR run.retry_at <= clock_timestamp())
       AND run.job NOT IN (SELECT job FROM siltline.runs WHERE status = 'running')
       AND job.connection NOT IN (
               SELECT source.name
                 FROM siltline.runs AS running
                 JOIN siltline.jobs AS reader ON reader.name = running.job
                 JOIN siltline.connections AS source ON source.name = reader.connection
                WHERE running.status = 'running'
                GROUP BY source.name
               HAVING count(*) >= source.max_concurrent_runs)
     ORDER BY job.priority DESC, run.id
     LIMIT 1
       FOR NO KEY UPDATE OF run, job SKIP LOCKED;
    IF NOT FOUND THEN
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

    IF chosen.loads AND NOT chosen.request ? 'window' THEN
        UPDATE siltline.dependencies AS dependency
           SET seen_run_id = upstream.last_success_run_id
          FROM siltline.jobs AS upstream
         WHERE dependency.job = chosen.job AND upstream.name = dependency.upstream;
    END IF;

    RETURN QUERY SELECT chosen.id, chosen.attempt, chosen.job, chosen.definition, chosen.request, chosen.reverts;
END
$$;
