-- Freshness rests on what was seen of the very tables that a job reads and loads.

CREATE OR REPLACE VIEW siltline.job_status AS
SELECT job.name AS job, job.revision, job.connection,
       coalesce(job.definition #>> '{extract,method}', 'full') AS method,
       job.definition #>> '{target,strategy}' AS strategy,
       ARRAY(SELECT json_array_elements_text(job.definition -> 'tags')) AS tags,
       job.paused AS is_paused, job.is_continuous,
       target.schema_name, target.table_name,
       CASE WHEN load.run_id IS NULL THEN NULL
            -- Such a run may leave changes in the inbox, and such a stream may be down. Only a run or a look tells that the
            -- stream still carries the table.
            WHEN unloaded.has_gap IS FALSE
            THEN least(unloaded.oldest_at, unloaded.current_at, greatest(load.started_at, look.quiet_at))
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
                      WHERE run.job = ANY (ARRAY[job.name])
                        -- The planner would otherwise expect few such runs, and read all of the job's to find the last.
                        AND CASE WHEN status IN ('succeeded', 'failed')
                                 THEN mode IN ('load', 'full') AND NOT is_dry_run AND NOT is_backfill END
                      ORDER BY run.job DESC, run_id DESC LIMIT 1) AS last ON true;

-- A table of several slices is as fresh as the least fresh, and not at all while one has yet to load.
CREATE OR REPLACE VIEW siltline.freshness AS
SELECT schema_name, table_name,
       array_agg(job ORDER BY job) AS jobs,
       CASE WHEN bool_and(fresh_as_of IS NOT NULL AND NOT lacks_a_slice) THEN min(fresh_as_of) END AS fresh_as_of,
       max(loaded_at) AS loaded_at,
       max(changed_at) AS changed_at
  FROM siltline.job_status,
       LATERAL (SELECT EXISTS (
           SELECT FROM siltline.jobs AS own, unnest(own.ties) AS tie, siltline.jobs AS other
            WHERE own.name = job_status.job AND tie LIKE 'loads %' AND other.ties @> ARRAY[tie] AND other.name <> own.name
              AND NOT EXISTS (SELECT FROM siltline.targets
                               WHERE targets.job = other.name
                                 AND (targets.schema_name, targets.table_name) = (job_status.schema_name, job_status.table_name)))) AS slices (lacks_a_slice)
 WHERE table_name IS NOT NULL
 GROUP BY schema_name, table_name;
