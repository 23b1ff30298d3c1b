-- A row that run after run rejects is stored once. Each run notes which of the stored rows it rejected.
CREATE TABLE siltline.rejections (
    run_id    bigint NOT NULL,
    target_id bigint,
    ids       int8multirange NOT NULL
);
CREATE INDEX ON siltline.rejections (run_id);
CREATE INDEX ON siltline.rejections (target_id, run_id);
ALTER TABLE siltline.rejections REPLICA IDENTITY FULL;

INSERT INTO siltline.rejections
SELECT run_id, target_id, range_agg(int8range(id, id, '[]')) FROM siltline.rejects GROUP BY run_id, target_id;

ALTER TABLE siltline.rejects DROP run_id, ADD PRIMARY KEY (id);

CREATE VIEW siltline.run_rejects AS
SELECT rejections.run_id, reject.*
  FROM siltline.rejections, unnest(ids) AS span,
       LATERAL (SELECT * FROM siltline.rejects WHERE id >= lower(span) AND id < upper(span) OFFSET 0) AS reject;
