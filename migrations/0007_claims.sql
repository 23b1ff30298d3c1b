DROP FUNCTION siltline.claim_run();

-- Hands the calling backend the next run that reads none of the `avoided` connections. Claims take turns, so that a
-- connection's limit holds across daemons; as one call, a claim cannot be left half done by a client that freezes.
CREATE FUNCTION siltline.claim_run(avoided text[])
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
       AND job.connection <> ALL (avoided)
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

    -- By this name a takeover tells that a pooler has not passed the backend on.
    PERFORM set_config('application_name', 'siltline run ' || chosen.id, false);

    IF chosen.loads AND NOT chosen.request ? 'window' THEN
        UPDATE siltline.dependencies AS dependency
           SET seen_run_id = upstream.last_success_run_id
          FROM siltline.jobs AS upstream
         WHERE dependency.job = chosen.job AND upstream.name = dependency.upstream;
    END IF;

    RETURN QUERY SELECT chosen.id, chosen.attempt, chosen.job, chosen.definition, chosen.request, chosen.reverts;
END
$$;
