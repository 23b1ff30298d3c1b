-- When a run that had started went back to the queue, and when it started again, by turns.
ALTER TABLE siltline.runs ADD pauses timestamptz[] NOT NULL DEFAULT '{}';

CREATE FUNCTION siltline.note_pause() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- The start of a pause from before this column is not known.
    IF NEW.status = 'queued' OR cardinality(NEW.pauses) % 2 = 1 THEN
        NEW.pauses = NEW.pauses || clock_timestamp();
    END IF;
    RETURN NEW;
END
$$;

CREATE TRIGGER note_pause BEFORE UPDATE OF status ON siltline.runs FOR EACH ROW
    WHEN (OLD.attempt > 0 AND (OLD.status = 'queued') <> (NEW.status = 'queued'))
    EXECUTE FUNCTION siltline.note_pause();
