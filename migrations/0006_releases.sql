-- What edited and deleted jobs may still hold in their sources. A row stays until its source has let go.
CREATE TABLE siltline.releases (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job        text NOT NULL,
    definition json NOT NULL,
    -- The connection may be deleted next. The built-in one has no definition.
    connection json,
    noted_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- The request that made the edit tries first.
    due_at     timestamptz NOT NULL DEFAULT clock_timestamp() + interval '2 s'
);

CREATE FUNCTION siltline.note_release() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.definition -> 'extract' ->> 'method' = 'trigger'
       AND (OLD.last_success_at IS NOT NULL OR EXISTS (SELECT FROM siltline.runs WHERE job = OLD.name)) THEN
        INSERT INTO siltline.releases (job, definition, connection)
        VALUES (OLD.name, OLD.definition, (SELECT definition FROM siltline.connections WHERE name = OLD.connection));
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER note_release AFTER UPDATE OF definition OR DELETE ON siltline.jobs
    FOR EACH ROW EXECUTE FUNCTION siltline.note_release();
