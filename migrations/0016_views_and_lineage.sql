-- The views that other tools read, and the outbox of OpenLineage events.

-- The load that each target stands on. Apart from `runs`, which are forgotten.
CREATE TABLE siltline.last_loads (
    target_id    bigint PRIMARY KEY,
    -- The job's earlier runs loaded some other table.
    first_run_id bigint NOT NULL,
    run_id       bigint,
    started_at   timestamptz,
    finished_at  timestamptz,
    changed_at   timestamptz
);

CREATE FUNCTION siltline.changed_rows(counts json) RETURNS bigint IMMUTABLE
RETURN (counts ->> 'inserted')::bigint + (counts ->> 'updated')::bigint + (counts ->> 'deleted')::bigint;

-- A job's newest load on record that no revert has taken back. A revert also takes back the idle loads in between.
CREATE FUNCTION siltline.standing_load(of_job text, since_run_id bigint,
                                       OUT run_id bigint, OUT started_at timestamptz, OUT finished_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT id, started_at, finished_at
      FROM siltline.runs
     WHERE job = of_job AND id >= since_run_id AND status = 'succeeded' AND loads AND NOT request ? 'window'
       AND id <@ (SELECT range_agg(int8range(reverts, id)) FROM siltline.runs
                   WHERE job = of_job AND reverts IS NOT NULL AND status = 'succeeded') IS NOT TRUE
     ORDER BY job DESC, id DESC
     LIMIT 1
$$;

INSERT INTO siltline.last_loads
SELECT id, 0, load.*,
       (SELECT max(finished_at) FROM siltline.runs
         WHERE job = target.job AND status = 'succeeded' AND (reverts IS NOT NULL OR loads AND siltline.changed_rows(counts) > 0))
  FROM siltline.targets AS target, siltline.standing_load(job, 0) AS load
 WHERE job IS NOT NULL;

CREATE FUNCTION siltline.note_load() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    target bigint := (SELECT id FROM siltline.targets WHERE job = NEW.job);
    changed timestamptz := CASE WHEN NEW.reverts IS NOT NULL OR siltline.changed_rows(NEW.counts) > 0 THEN NEW.finished_at END;
BEGIN
    IF target IS NULL THEN
        RETURN NULL;
    ELSIF NEW.reverts IS NOT NULL THEN
        UPDATE siltline.last_loads
           SET (run_id, started_at, finished_at) = (SELECT * FROM siltline.standing_load(NEW.job, first_run_id)),
               changed_at = changed
         WHERE target_id = target;
    ELSIF NEW.request ? 'window' THEN
        INSERT INTO siltline.last_loads AS last (target_id, first_run_id, changed_at) VALUES (target, NEW.id, changed)
        ON CONFLICT (target_id) DO UPDATE SET changed_at = coalesce(changed, last.changed_at);
    ELSE
        INSERT INTO siltline.last_loads AS last VALUES (target, NEW.id, NEW.id, NEW.started_at, NEW.finished_at, changed)
        ON CONFLICT (target_id) DO UPDATE
           SET run_id = NEW.id, started_at = NEW.started_at, finished_at = NEW.finished_at,
               changed_at = coalesce(changed, last.changed_at);
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER note_load AFTER UPDATE OF status ON siltline.runs
    FOR EACH ROW WHEN (NEW.status = 'succeeded' AND (NEW.loads OR NEW.reverts IS NOT NULL))
    EXECUTE FUNCTION siltline.note_load();

-- `looks` is unlogged, so a standby could not even plan a view that named it. A view's functions run with its reader's
-- rights, hence the definer's.
CREATE FUNCTION siltline.quiet_at(of_job text) RETURNS timestamptz LANGUAGE plpgsql STABLE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT quiet_at FROM siltline.looks WHERE job = of_job);
END
$$;

-- Users build on the next three, so they are never dropped, and only ever gain columns at the end.

CREATE VIEW siltline.run_history AS
SELECT id AS run_id, job, revision, origin,
       request ->> 'mode' AS mode,
       request @> '{"dry_run": true}' AS is_dry_run,
       request ? 'window' AS is_backfill,
       reverts AS reverts_run_id, status, attempt, queued_at, started_at, finished_at,
       (counts ->> 'read')::bigint AS rows_read,
       (counts ->> 'inserted')::bigint AS rows_inserted,
       (counts ->> 'updated')::bigint AS rows_updated,
       (counts ->> 'deleted')::bigint AS rows_deleted,
       (counts ->> 'unchanged')::bigint AS rows_unchanged,
       (counts ->> 'rejected')::bigint AS rows_rejected,
       -- No message, which in the first release could quote a row. And not `->>`, which fails at a NUL and shows its surroundings.
       substring(error::text FROM '"code" *: *"([a-z_]+)"') AS error_code
  FROM siltline.runs;

CREATE VIEW siltline.job_status AS
SELECT job.name AS job, job.revision, job.connection,
       coalesce(job.definition #>> '{extract,method}', 'full') AS method,
       job.definition #>> '{target,strategy}' AS strategy,
       ARRAY(SELECT json_array_elements_text(job.definition -> 'tags')) AS tags,
       job.paused AS is_paused, job.is_continuous,
       target.schema_name, target.table_name,
       CASE WHEN load.run_id IS NULL THEN NULL
            -- Such a run may leave changes in the inbox, and such a stream may be down.
            WHEN unloaded.has_gap IS FALSE THEN least(unloaded.oldest_at, unloaded.current_at)
            -- A look says nothing of what a later revert has left.
            WHEN unloaded.name IS NULL AND look.quiet_at > load.changed_at IS NOT FALSE THEN greatest(load.started_at, look.quiet_at)
            ELSE load.started_at END AS fresh_as_of,
       load.run_id AS loaded_by_run_id, load.finished_at AS loaded_at, load.changed_at,
       last.run_id AS last_run_id, last.status AS last_status, last.error_code AS last_error_code
  FROM siltline.jobs AS job
  LEFT JOIN siltline.targets AS target
         ON target.job = job.name
        AND EXISTS (SELECT FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace ON pg_namespace.oid = relnamespace
                     WHERE (nspname, relname) = (target.schema_name::name, target.table_name::name))
  LEFT JOIN siltline.last_loads AS load ON load.target_id = target.id
  LEFT JOIN siltline.unloaded ON unloaded.name = job.name
  LEFT JOIN LATERAL (SELECT siltline.quiet_at(job.name) WHERE job.is_continuous) AS look (quiet_at) ON true
  LEFT JOIN LATERAL (SELECT run_id, status, error_code FROM siltline.run_history AS run
                      WHERE run.job = ANY (ARRAY[job.name]) AND status IN ('succeeded', 'failed')
                        AND mode IN ('load', 'full') AND NOT is_dry_run AND NOT is_backfill
                      ORDER BY run.job DESC, run_id DESC LIMIT 1) AS last ON true;

-- A table of several slices is as fresh as the least fresh, and not at all while one has yet to load.
CREATE VIEW siltline.freshness AS
SELECT schema_name, table_name,
       array_agg(job ORDER BY job) AS jobs,
       CASE WHEN bool_and(fresh_as_of IS NOT NULL AND NOT lacks_a_slice) THEN min(fresh_as_of) END AS fresh_as_of,
       max(loaded_at) AS loaded_at,
       max(changed_at) AS changed_at
  FROM siltline.job_status,
       LATERAL (SELECT EXISTS (
           SELECT FROM siltline.jobs AS own, unnest(own.ties) AS tie, siltline.jobs AS other
            WHERE own.name = job_status.job AND tie LIKE 'loads %' AND other.ties @> ARRAY[tie]
              AND NOT EXISTS (SELECT FROM siltline.targets WHERE targets.job = other.name))) AS slices (lacks_a_slice)
 WHERE table_name IS NOT NULL
 GROUP BY schema_name, table_name;

-- The runs whose OpenLineage events are still owed.
CREATE TABLE siltline.lineage (
    run_id     bigint PRIMARY KEY REFERENCES siltline.runs ON DELETE CASCADE,
    uuid       uuid NOT NULL DEFAULT gen_random_uuid(),
    -- As the events call it, so that a rename does not part a run's end from its start.
    job        text NOT NULL,
    datasets   json,
    -- The attempt that may still add to `datasets`.
    held_by    integer,
    is_started boolean NOT NULL DEFAULT false,
    attempts   integer NOT NULL DEFAULT 0,
    due_at     timestamptz NOT NULL
);
CREATE INDEX ON siltline.lineage (due_at);
