-- Capture from a database's log, and continuous loading.

-- One for each connection that has `replication` jobs. It outlives them until the source has let go.
CREATE TABLE siltline.streams (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    connection text NOT NULL UNIQUE,
    -- The connection's, as last used: it may be deleted next. The built-in one has none.
    definition json,
    -- Rises when a reader comes, goes or changes. `served` is the one by which changes are being kept.
    revision   bigint NOT NULL DEFAULT 0,
    served     bigint NOT NULL DEFAULT 0,
    -- Which start of which server is being followed. NULL until the stream has joined its log.
    life       text,
    -- Every transaction before this is in the inbox. A place in the log plus `shift` is a position, so that positions
    -- go on rising when a log starts again.
    position   bigint NOT NULL DEFAULT 0,
    shift      bigint NOT NULL DEFAULT 0,
    -- What else it takes to resume, in the source's own terms.
    bookmark   json,
    -- The same, as a time.
    current_at timestamptz NOT NULL DEFAULT now(),
    error      json,
    failed_at  timestamptz
);

-- A table whose changes are kept. One with no stream waits for its part of the inbox to be emptied.
CREATE TABLE siltline.captures (
    id            integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    stream_id     integer REFERENCES siltline.streams ON DELETE SET NULL,
    relation      text NOT NULL,
    -- Before this position changes are missing, for the reason in `gap`.
    complete_from bigint NOT NULL DEFAULT 0,
    gap           text,
    pruned_to     bigint NOT NULL DEFAULT 0,
    UNIQUE (stream_id, relation)
);

CREATE TABLE siltline.capture_readers (
    reader       text PRIMARY KEY REFERENCES siltline.jobs (reader) ON DELETE CASCADE,
    capture_id   integer NOT NULL REFERENCES siltline.captures,
    -- As the job spelt it.
    source_table text NOT NULL,
    wants        jsonb NOT NULL,
    retain       interval NOT NULL,
    -- Stands in for a checkpoint until there is one.
    since        bigint NOT NULL,
    -- The stream's revision when these wants were first on record. A checkpoint under another may lack changes.
    edition      bigint NOT NULL
);
CREATE INDEX ON siltline.capture_readers (capture_id);

CREATE FUNCTION siltline.revise_stream() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    revised integer;
BEGIN
    FOR revised IN
        UPDATE siltline.streams SET revision = revision + 1
         WHERE id IN (SELECT stream_id FROM siltline.captures WHERE id IN (OLD.capture_id, NEW.capture_id))
        RETURNING id
    LOOP
        PERFORM pg_notify('siltline_streams', revised || ' 0');
    END LOOP;
    RETURN NULL;
END
$$;

CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE ON siltline.capture_readers
    FOR EACH ROW EXECUTE FUNCTION siltline.revise_stream();

-- The columns that a table had when a change was logged, and which of them were kept.
CREATE TABLE siltline.inbox_layouts (
    capture_id integer REFERENCES siltline.captures ON DELETE CASCADE,
    id         bigint,
    columns    json NOT NULL,
    PRIMARY KEY (capture_id, id)
);

-- Row images from committed transactions. It has no foreign key, whose check for each row would slow the stream.
CREATE TABLE siltline.inbox (
    -- The transaction's, and the image's place within that.
    position   bigint,
    ordinal    bigint,
    at         timestamptz NOT NULL,
    layout_id  bigint NOT NULL,
    xid        bigint,
    capture_id integer,
    -- A row arrives (I), changes in place (U) or leaves (D); the table is truncated (T), or changed unlogged (B).
    kind       "char" NOT NULL,
    -- The layout's kept columns, as PostgreSQL prints them, and the places of those that the log left out or that the
    -- warehouse cannot hold. For B, the reason.
    image      text[],
    unsent     smallint[],
    flawed     smallint[],
    PRIMARY KEY (capture_id, position, ordinal)
);
-- It is a queue, so the share of dead rows says little. Cutting its end off would lock the stream out.
ALTER TABLE siltline.inbox SET (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);

-- How far a checkpoint has read a capture, if it is about that one.
CREATE FUNCTION siltline.inbox_position(checkpoint json, capture_id integer) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (mark ->> 'read')::bigint
      FROM (SELECT checkpoint #> '{source,position,inbox}' OFFSET 0) AS stored (mark)
     WHERE (mark ->> 'capture')::integer = capture_id
$$;

-- For each reader of the inbox: when the oldest change that it has yet to load was committed.
CREATE VIEW siltline.unloaded AS
SELECT job.name, stream.current_at, capture.complete_from > loaded.position AS has_gap,
       (SELECT at FROM siltline.inbox
         WHERE capture_id = capture.id AND position >= coalesce(loaded.position, reader.since)
         ORDER BY capture_id, position LIMIT 1) AS oldest_at
  FROM siltline.capture_readers AS reader
  JOIN siltline.jobs AS job USING (reader)
  JOIN siltline.captures AS capture ON capture.id = reader.capture_id
  JOIN siltline.streams AS stream ON stream.id = capture.stream_id
  LEFT JOIN LATERAL (SELECT siltline.inbox_position(checkpoint, capture.id) FROM siltline.targets
                      WHERE targets.job = job.name OFFSET 0) AS loaded (position) ON true
 WHERE job.definition #>> '{extract,method}' = 'replication';

ALTER TABLE siltline.runs
    DROP CONSTRAINT runs_origin_check,
    ADD CONSTRAINT runs_origin_check CHECK (origin IN ('request', 'schedule', 'reconcile', 'after', 'continuous')) NOT VALID;

ALTER TABLE siltline.jobs
    ADD is_continuous boolean NOT NULL GENERATED ALWAYS AS (definition #>> '{schedule,continuous}' IS NOT DISTINCT FROM 'true') STORED;
CREATE INDEX jobs_continuous ON siltline.jobs (name) WHERE is_continuous;

-- When each continuous job is next looked at, and when a look last found nothing. Unlogged, so that looking writes no log.
CREATE UNLOGGED TABLE siltline.looks (
    job      text PRIMARY KEY REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE CASCADE,
    due_at   timestamptz NOT NULL,
    quiet_at timestamptz
);

-- A continuous job in `after` is never waited for, since it has no run while it has nothing to load. Its news reaches a
-- job no sooner than ten seconds after the last run that it set off there.
CREATE OR REPLACE VIEW siltline.jobs_with_news AS
SELECT dependency.job AS name
  FROM siltline.dependencies AS dependency
  JOIN siltline.jobs AS upstream ON upstream.name = dependency.upstream
 GROUP BY dependency.job
HAVING bool_or(upstream.last_success_run_id > dependency.seen_run_id)
   AND bool_and(upstream.last_success_run_id > dependency.seen_run_id OR upstream.is_continuous AND upstream.last_success_run_id > 0)
   AND CASE WHEN bool_and(upstream.is_continuous)
            THEN (SELECT (finished_at < now() - interval '10 s') IS TRUE
                    FROM siltline.runs WHERE job = dependency.job AND origin = 'after' ORDER BY job, id DESC LIMIT 1) IS NOT FALSE
            ELSE true END;
