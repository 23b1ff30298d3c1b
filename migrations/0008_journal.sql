-- Each transaction that changes a target's rows takes its next turn.
ALTER TABLE siltline.targets ADD turn bigint NOT NULL DEFAULT 0;

-- The turn that each target had, as of the last load of a target that depends on it.
CREATE TABLE siltline.followers (
    follower_id bigint,
    target_id   bigint,
    turn        bigint NOT NULL,
    -- What the follower wants of the journal. NULL if it does not read that.
    columns     text[],
    PRIMARY KEY (follower_id, target_id)
);
CREATE INDEX ON siltline.followers (target_id);

-- The turns whose changes are known. Whoever needs one that is missing reads everything.
CREATE TABLE siltline.journal (
    target_id  bigint,
    turn       bigint,
    columns    text[] NOT NULL,
    row_count  bigint NOT NULL,
    written_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (target_id, turn)
);

-- The rows that a turn may have touched: as they were, with the sign -1, and as it left them, with 1.
CREATE TABLE siltline.journal_rows (
    target_id bigint NOT NULL,
    turn      bigint NOT NULL,
    sign      smallint NOT NULL,
    key       text[] NOT NULL,
    cells     text[] NOT NULL
);
CREATE INDEX ON siltline.journal_rows (target_id, turn);
ALTER TABLE siltline.journal_rows REPLICA IDENTITY FULL;

-- The columns of a target that its journal must have.
CREATE FUNCTION siltline.watched(followed bigint) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT unnest(columns)
                   FROM siltline.followers JOIN siltline.targets ON id = follower_id
                  WHERE target_id = followed AND job IS NOT NULL);
END
$$;
