-- What loads remember: checkpoints, rejected rows, and what it takes to revert a run.

-- Tells this warehouse's jobs from their namesakes in another that reads the same source.
CREATE TABLE siltline.installation (
    id uuid PRIMARY KEY
);

INSERT INTO siltline.installation VALUES (gen_random_uuid());

-- A target outlives its job. The checkpoint counts only for the job that saved it.
CREATE TABLE siltline.targets (
    schema_name text,
    table_name  text,
    job         text UNIQUE REFERENCES siltline.jobs ON DELETE SET NULL,
    layout      json,
    checkpoint  json,
    highest_key bigint NOT NULL,
    run_id      bigint NOT NULL,
    saved_at    timestamptz NOT NULL,
    PRIMARY KEY (schema_name, table_name)
);

-- Neither this nor `undo_rows` has a foreign key, whose check for each row would slow a load.
CREATE TABLE siltline.rejects (
    run_id     bigint,
    id         bigint GENERATED ALWAYS AS IDENTITY,
    check_name text NOT NULL,
    content    json NOT NULL,
    -- The row is read again by its key or group, or else by its watermark or window column. A past state has neither.
    retry      text[],
    revisit    text,
    PRIMARY KEY (run_id, id)
);

-- One row for each run that changed its target and is not reverted.
CREATE TABLE siltline.undo (
    run_id       bigint PRIMARY KEY,
    job          text NOT NULL REFERENCES siltline.jobs ON DELETE CASCADE,
    -- NULL if the job keeps no undo. The row then bars the way to older runs.
    recipe       json,
    rows_added   bigint NOT NULL,
    -- As they were before the run.
    layout       json,
    checkpoint   json,
    saved_at     timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX undo_by_job ON siltline.undo (job, run_id);

-- Either some of a target's rows as they were, or a key whose rows the run wrote.
CREATE TABLE siltline.undo_rows (
    run_id bigint NOT NULL,
    id     bigint GENERATED ALWAYS AS IDENTITY (CACHE 1000),
    key    text[],
    images text[],
    PRIMARY KEY (run_id, id)
);

-- Compressing them would cost a load more than making them does.
ALTER TABLE siltline.undo_rows ALTER images SET STORAGE EXTERNAL;

-- Stops a first load at a row that breaks a rule. The run then finds out which rows do, and how.
CREATE FUNCTION siltline.refuse_row() RETURNS boolean LANGUAGE plpgsql PARALLEL SAFE AS $$
BEGIN
    RAISE 'a row breaks one of the job''s rules';
END
$$;

-- The keys that were set aside by the run that filled a column, and so are filled when they next load.
CREATE TABLE siltline.unfilled (
    run_id     bigint NOT NULL,
    key        text[] NOT NULL,
    settled_by bigint
);
CREATE INDEX ON siltline.unfilled (run_id);
