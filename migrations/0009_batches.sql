-- One request for several jobs, each of which runs once, after those that it needs.
CREATE TABLE siltline.batches (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    selectors       text[] NOT NULL,
    request         jsonb NOT NULL,
    retries         bigint,
    requested_by    text,
    idempotency_key text UNIQUE,
    is_cancelled    boolean NOT NULL DEFAULT false,
    -- How many of its jobs have yet to end.
    open_jobs       integer NOT NULL,
    queued_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at     timestamptz
);

CREATE TABLE siltline.batch_jobs (
    batch_id   bigint REFERENCES siltline.batches ON DELETE CASCADE,
    job        text,
    -- Each job comes after those that it needs.
    place      integer NOT NULL,
    -- The jobs of the batch that need it, and how many of its own needs have yet to succeed.
    dependants text[] NOT NULL,
    awaited    integer NOT NULL,
    run_id     bigint UNIQUE,
    -- NULL until it has ended.
    outcome    text CHECK (outcome IN ('succeeded', 'failed', 'cancelled', 'skipped')),
    because_of text,
    PRIMARY KEY (batch_id, job)
);

-- Ends a job of a batch whose row the caller has locked, and starts or skips those that need it.
CREATE FUNCTION siltline.end_batch_job(batch bigint, ended text, how text, cause text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    next text[];
    pending text[] := ARRAY[ended];
    causes text[] := ARRAY[cause];
BEGIN
    -- A loop, since a chain of jobs may be longer than the stack is deep.
    WHILE pending <> '{}' LOOP
        UPDATE siltline.batch_jobs SET outcome = how, because_of = causes[1]
         WHERE (batch_id, job) = (batch, pending[1]) AND outcome IS NULL
        RETURNING dependants INTO next;
        IF FOUND THEN
            UPDATE siltline.batches
               SET open_jobs = open_jobs - 1, finished_at = CASE open_jobs WHEN 1 THEN clock_timestamp() END
             WHERE id = batch;
            IF how = 'succeeded' THEN
                UPDATE siltline.batch_jobs SET awaited = awaited - 1 WHERE batch_id = batch AND job = ANY (next);
                PERFORM siltline.start_batch_jobs(batch, next);
                RETURN;
            END IF;
            causes := causes || array_fill(pending[1], ARRAY[cardinality(next)]);
            pending := pending || next;
        END IF;
        pending := pending[2:];
        causes := causes[2:];
        how := 'skipped';
    END LOOP;
END
$$;

-- Queues a run for each of `jobs` that waits for no other.
CREATE FUNCTION siltline.start_batch_jobs(batch bigint, jobs text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ready text;
    started bigint;
BEGIN
    FOR ready IN SELECT job FROM siltline.batch_jobs
                  WHERE batch_id = batch AND job = ANY (jobs) AND awaited = 0 AND run_id IS NULL AND outcome IS NULL
                  ORDER BY place
    LOOP
        INSERT INTO siltline.runs (job, origin, request, requested_by)
        SELECT name, 'request', request, requested_by
          FROM (SELECT name FROM siltline.jobs WHERE name = ready FOR KEY SHARE) AS job, siltline.batches
         WHERE id = batch
        RETURNING id INTO started;
        IF FOUND THEN
            UPDATE siltline.batch_jobs SET run_id = started WHERE (batch_id, job) = (batch, ready);
        ELSE
            -- The job has been deleted.
            PERFORM siltline.end_batch_job(batch, ready, 'cancelled', NULL);
        END IF;
    END LOOP;
END
$$;

-- A batch moves on in the commit that ends a run, so no daemon has to see to it.
CREATE FUNCTION siltline.advance_batch() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    batch bigint := (SELECT batch_id FROM siltline.batch_jobs WHERE run_id = NEW.id);
BEGIN
    IF batch IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM FROM siltline.batches WHERE id = batch FOR NO KEY UPDATE;
    -- The batch's own jobs are not set off by their `after` as well.
    IF NEW.status = 'succeeded' AND NEW.loads THEN
        UPDATE siltline.dependencies SET seen_run_id = NEW.id
         WHERE upstream = NEW.job
           AND job = ANY ((SELECT dependants FROM siltline.batch_jobs WHERE run_id = NEW.id)::text[]);
    END IF;
    PERFORM siltline.end_batch_job(batch, NEW.job, NEW.status, NULL);
    RETURN NULL;
END
$$;

CREATE TRIGGER batch_goes_on AFTER UPDATE OF status ON siltline.runs
    FOR EACH ROW WHEN (NEW.finished_at IS NOT NULL) EXECUTE FUNCTION siltline.advance_batch();
