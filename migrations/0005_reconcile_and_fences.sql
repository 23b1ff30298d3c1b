-- From when a load of the job reads everything, for a job that is reconciled by default.
ALTER TABLE siltline.jobs ADD reconcile_due_at timestamptz;

-- Open transactions now go by other names, so one that a pending position waits for would seem to have ended.
-- Without that position, a run reads from the safe one.
CREATE FUNCTION pg_temp.unpending(checkpoint json) RETURNS json LANGUAGE sql
RETURN regexp_replace(checkpoint::text, '"pending" *: *\{[^{}]*"transactions"[^{}]*\}', '"pending": null')::json;

UPDATE siltline.targets SET checkpoint = pg_temp.unpending(checkpoint) WHERE checkpoint::text LIKE '%"transactions"%';
UPDATE siltline.undo SET checkpoint = pg_temp.unpending(checkpoint) WHERE checkpoint::text LIKE '%"transactions"%';

DROP FUNCTION pg_temp.unpending;
