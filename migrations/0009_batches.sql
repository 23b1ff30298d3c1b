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
    -- Each job comes after those that it needs.
    place      integer,
    job        text NOT NULL,
    -- The places of the jobs that need it, and how many of its own needs have yet to succeed.
    dependants integer[] NOT NULL,
    awaited    integer NOT NULL,
    run_id     bigint UNIQUE,
    -- NULL until it has ended.
    outcome    text CHECK (outcome IN ('succeeded', 'failed', 'cancelled', 'skipped')),
    because_of integer,
    PRIMARY KEY (batch_id, place)
);

-- Ends a job of a batch whose row the caller has locked, and starts or skips those that need it.
CREATE FUNCTION siltline.end_batch_job(batch bigint, ended integer, how text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    next integer[];
    pending integer[] := ARRAY[ended];
    causes integer[] := '{NULL}';
    done integer := 0;
BEGIN
    -- A loop, since a chain of jobs may be longer than the stack is deep.
    WHILE done < cardinality(pending) LOOP
        done := done + 1;
        UPDATE siltline.batch_jobs SET outcome = how, because_of = causes[done]
         WHERE (batch_id, place) = (batch, pending[done]) AND outcome IS NULL
        RETURNING dependants INTO next;
        IF FOUND THEN
            UPDATE siltline.batches
               SET open_jobs = open_jobs - 1, finished_at = CASE open_jobs WHEN 1 THEN clock_timestamp() END
             WHERE id = batch;
            IF how = 'succeeded' THEN
                PERFORM siltline.start_batch_job(batch, place, 1) FROM unnest(next) AS place;
                RETURN;
            END IF;
            causes := causes || array_fill(pending[done], ARRAY[cardinality(next)]);
            pending := pending || next;
        END IF;
        how := 'skipped';
    END LOOP;
END
$$;

-- Notes that `met` more of a job's needs have succeeded, and queues its run if it waits for no other.
-- A batch fills its tables at once, so a plan that was made while they were small must not scan them.
CREATE FUNCTION siltline.start_batch_job(batch bigint, member integer, met integer) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    ready text;
    started bigint;
BEGIN
    UPDATE siltline.batch_jobs SET awaited = awaited - met
     WHERE (batch_id, place) = (batch, member) AND outcome IS NULL
    RETURNING CASE awaited WHEN 0 THEN job END INTO ready;
    IF ready IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO siltline.runs (job, origin, request, requested_by)
    SELECT name, 'request', request, requested_by
      FROM (SELECT name FROM siltline.jobs WHERE name = ready FOR KEY SHARE) AS job, siltline.batches
     WHERE id = batch
    RETURNING id INTO started;
    IF FOUND THEN
        UPDATE siltline.batch_jobs SET run_id = started WHERE (batch_id, place) = (batch, member);
    ELSE
        -- The job has been deleted.
        PERFORM siltline.end_batch_job(batch, member, 'cancelled');
    END IF;
END
$$;

-- A batch moves on in the commit that ends a run, so no daemon has to see to it.
CREATE FUNCTION siltline.advance_batch() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    ended record;
BEGIN
    SELECT batch_id, place, dependants INTO ended FROM siltline.batch_jobs WHERE run_id = NEW.id;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM FROM siltline.batches WHERE id = ended.batch_id FOR NO KEY UPDATE;
    -- The batch's own jobs are not set off by their `after` as well.
    IF NEW.status = 'succeeded' AND NEW.loads AND ended.dependants <> '{}' THEN
        UPDATE siltline.dependencies SET seen_run_id = NEW.id
         WHERE upstream = NEW.job
           AND job = ANY (ARRAY(SELECT (SELECT job FROM siltline.batch_jobs WHERE (batch_id, place) = (ended.batch_id, later))
                                  FROM unnest(ended.dependants) AS later));
    END IF;
    PERFORM siltline.end_batch_job(ended.batch_id, ended.place, NEW.status);
    RETURN NULL;
END
$$;

CREATE TRIGGER batch_goes_on AFTER UPDATE OF status ON siltline.runs
    FOR EACH ROW WHEN (NEW.finished_at IS NOT NULL) EXECUTE FUNCTION siltline.advance_batch();
