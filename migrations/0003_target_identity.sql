-- A target gets an id of its own, under which every store keeps its values, searchable by key.

-- `abandoned_at` is since when it has had no job, and `infinity` once its stores have been emptied for that.
ALTER TABLE siltline.targets ADD id bigint GENERATED ALWAYS AS IDENTITY UNIQUE, ADD abandoned_at timestamptz;
ALTER TABLE siltline.undo ADD target_id bigint;
CREATE INDEX ON siltline.undo (target_id, run_id);
ALTER TABLE siltline.unfilled ADD target_id bigint;

-- `keys` holds the key of each of `images`, as the text of its array. `removed` says that the run deleted those rows.
ALTER TABLE siltline.undo_rows
    ADD target_id bigint,
    ADD keys text[],
    ADD removed boolean NOT NULL DEFAULT false,
    ALTER keys SET STORAGE EXTERNAL;

-- `unit` is as in `pending`. A past state has none.
ALTER TABLE siltline.rejects ADD target_id bigint, ADD key text[], ADD unit jsonb;

-- What a job must read again, whatever its checkpoint says. An object holds the source's values that name a unit, and
-- an empty one stands for everything. A string is a value of the watermark or window column.
-- A row that is settled stays for as long as a revert may open it again.
CREATE TABLE siltline.pending (
    target_id  bigint NOT NULL,
    unit       jsonb NOT NULL,
    settled_by bigint
);
CREATE INDEX ON siltline.pending (target_id, settled_by);

-- The value in the type of `result`, or NULL if that cannot hold it.
CREATE FUNCTION siltline.try_cast(value anycompatible, INOUT result anyelement) LANGUAGE plpgsql STABLE AS $$
BEGIN
    result := value;
EXCEPTION WHEN data_exception THEN
    result := NULL;
END
$$;

-- Finds the rows on which the view `trial` fails. It reads the view `suspects`, whose column `dw_row` lies between the
-- two settings.
CREATE FUNCTION siltline.failing_rows(suspects text, trial text) RETURNS TABLE (place tid, reason text)
LANGUAGE plpgsql AS $$
DECLARE
    places tid[];
    ranges int4range[];
    low integer;
    high integer;
BEGIN
    PERFORM set_config('siltline.first_row', '(0,0)', true), set_config('siltline.last_row', '(4294967295,0)', true);
    EXECUTE format('SELECT array_agg(dw_row ORDER BY dw_row) FROM %I', suspects) INTO places;
    ranges := CASE WHEN places IS NOT NULL THEN ARRAY[int4range(1, cardinality(places), '[]')] END;
    WHILE cardinality(ranges) > 0 LOOP
        low := lower(ranges[1]);
        high := upper(ranges[1]) - 1;
        ranges := ranges[2:];
        PERFORM set_config('siltline.first_row', places[low]::text, true),
                set_config('siltline.last_row', places[high]::text, true);
        BEGIN
            EXECUTE format('SELECT * FROM %I', trial);
        EXCEPTION WHEN data_exception OR cardinality_violation OR plpgsql_error OR integrity_constraint_violation THEN
            IF low = high THEN
                place := places[low];
                reason := SQLERRM;
                RETURN NEXT;
            ELSE
                ranges := ARRAY[int4range(low, (low + high) / 2, '[]'), int4range((low + high) / 2, high, '(]')] || ranges;
            END IF;
        END;
    END LOOP;
END
$$;

-- All that follows brings stored state into this form.

-- A checkpoint held a digest of each part of its job. It now holds the revision that has those digests.
CREATE FUNCTION pg_temp.digest(part json, harmless text[]) RETURNS text RETURN left(encode(sha256(convert_to(
    CASE WHEN json_typeof(part) = 'array' THEN part::text
         ELSE (SELECT '{' || string_agg(to_json(key) || ':' || value, ',' ORDER BY place) || '}'
                 FROM json_each(part) WITH ORDINALITY AS field (key, value, place)
                WHERE key <> ALL (harmless)) END, 'UTF8')), 'hex'), 16);

CREATE TEMPORARY TABLE definitions ON COMMIT DROP AS
SELECT DISTINCT ON (job, digests) job, digests, definition
  FROM siltline.revisions,
       jsonb_build_object(
           'source', pg_temp.digest(definition -> 'source', '{}'),
           'extract', pg_temp.digest(coalesce(definition -> 'extract', '{"method":"full"}'),
                                     '{lookback, install, retain, reconcile}'),
           'transform', pg_temp.digest(coalesce(definition -> 'transform', '[]'), '{}'),
           'checks', pg_temp.digest(coalesce(definition -> 'checks', '[]'), '{}'),
           'target', pg_temp.digest(definition -> 'target', '{max_delete_ratio, on_schema_change, indexes, undo}')
       ) AS digests;
CREATE INDEX ON definitions (job);

CREATE FUNCTION pg_temp.definition(of_job text, checkpoint json) RETURNS json LANGUAGE sql AS
    $$ SELECT definition FROM definitions WHERE job = of_job AND digests = (checkpoint -> 'definition')::jsonb $$;

-- The loaded column that a job means by a name.
CREATE FUNCTION pg_temp.known(layout json, name text) RETURNS json RETURN (
    SELECT known FROM json_array_elements(layout -> 'columns') AS known
     WHERE lower(known ->> 'name') = lower(name)
        OR EXISTS (SELECT FROM json_array_elements_text(known -> 'source_names') AS was WHERE lower(was) = lower(name))
     ORDER BY known ->> 'name' = name DESC, lower(known ->> 'name') = lower(name) DESC
     LIMIT 1);

CREATE FUNCTION pg_temp.key(layout json, definition json) RETURNS text[] RETURN ARRAY(
    SELECT coalesce(pg_temp.known(layout, name) ->> 'name', name)
      FROM json_array_elements_text(definition -> 'target' -> 'key') AS name);

CREATE FUNCTION pg_temp.layout(layout json, definition json, checkpoint json) RETURNS json RETURN
    CASE WHEN layout IS NOT NULL THEN json_build_object(
        'source', json_build_object(
            'server', coalesce(regexp_replace(checkpoint -> 'source' ->> 'server', '^(-?\d+)/\d+/', '\1/'), ''),
            'table', layout -> 'source_id'),
        'versioned', layout -> 'versioned',
        'key', CASE WHEN definition IS NOT NULL THEN pg_temp.key(layout, definition) END,
        'columns', ARRAY(
            SELECT known::jsonb - '{compared, overwritten, fill_owed}'::text[] || jsonb_build_object('role', CASE
                       WHEN (known ->> 'fill_owed')::boolean THEN NULL
                       WHEN known ->> 'name' = ANY (pg_temp.key(layout, definition)) THEN 'key'
                       WHEN (known ->> 'overwritten')::boolean THEN 'overwritten'
                       WHEN (known ->> 'compared')::boolean THEN 'tracked'
                       ELSE 'carried' END)
              FROM json_array_elements(layout -> 'columns') AS known),
        'dropped', layout -> 'dropped',
        'excluded', ARRAY(SELECT json_build_object('given', key, 'name', key, 'number', value)
                            FROM json_each(layout -> 'excluded')),
        'dating', CASE WHEN definition -> 'source' ->> 'rows' = 'events' THEN json_build_object(
            'effective', coalesce(pg_temp.known(layout, definition -> 'target' ->> 'effective') ->> 'name',
                                  definition -> 'target' ->> 'effective'),
            'timezone', coalesce(definition -> 'extract' ->> 'timezone', 'UTC'),
            'transform', coalesce(definition -> 'transform', '[]')) END) END;

-- Built field by field, since jsonb would reorder the job's columns.
CREATE FUNCTION pg_temp.checkpoint(checkpoint json, definition json) RETURNS json RETURN
    CASE WHEN checkpoint IS NOT NULL THEN json_build_object(
        'definition', definition, 'target', checkpoint -> 'target', 'target_has_rows', checkpoint -> 'target_has_rows',
        'source', checkpoint -> 'source', 'void', checkpoint -> 'void') END;

UPDATE siltline.undo
   SET target_id = (SELECT id FROM siltline.targets
                     WHERE CASE WHEN recipe IS NULL THEN job = undo.job
                                ELSE translate(recipe ->> 'table', '"', '') = translate(schema_name || '.' || table_name, '"', '') END
                     ORDER BY job = undo.job DESC NULLS LAST LIMIT 1);

UPDATE siltline.rejects AS reject
   SET target_id = target.id,
       key = (SELECT CASE WHEN bool_and(content ->> name IS NOT NULL) THEN array_agg(content ->> name) END
                FROM unnest(pg_temp.key(target.layout, job.definition)) AS name)
  FROM siltline.runs AS run
  JOIN siltline.targets AS target USING (job)
  JOIN siltline.jobs AS job ON job.name = run.job
 WHERE run.id = reject.run_id;

UPDATE siltline.unfilled
   SET target_id = (SELECT min(id) FROM siltline.targets, json_array_elements(layout -> 'columns') AS known
                     WHERE (known ->> 'filled_by')::bigint = unfilled.run_id);

-- Rows to read again were listed in the checkpoint, by position, under the columns that `names` works out.
-- Some units also go by the row's date now, which its reject holds.
WITH checkpoints AS (
    SELECT id AS target_id, job, layout, checkpoint, NULL::bigint AS settled_by FROM siltline.targets
     UNION ALL
    SELECT target_id, job, layout, checkpoint, run_id FROM siltline.undo WHERE target_id IS NOT NULL
), retried AS (
    SELECT target_id, settled_by, layout, definition, ARRAY(SELECT json_array_elements_text(retry)) AS retry
      FROM checkpoints, pg_temp.definition(job, checkpoint) AS definition, json_array_elements(checkpoint -> 'retry') AS retry
), contents AS (
    SELECT DISTINCT target_id, retry, content::jsonb FROM siltline.rejects WHERE retry IS NOT NULL
)
INSERT INTO siltline.pending (target_id, unit, settled_by)
SELECT DISTINCT target_id,
       coalesce((SELECT jsonb_object_agg(known -> 'source_names' ->> -1, replace(content ->> (known ->> 'name'), 'T', ' '))
                   FROM unnest(ARRAY[definition -> 'target' ->> 'effective', definition -> 'extract' ->> 'column']) AS name,
                        pg_temp.known(layout, name) AS known
                  WHERE known -> 'source_names' ->> -1 IS NOT NULL AND content ? (known ->> 'name')), '{}')
       || coalesce((SELECT jsonb_object_agg(coalesce(pg_temp.known(layout, name) -> 'source_names' ->> -1, name), retry[place])
                      FROM json_array_elements_text(names) WITH ORDINALITY AS named (name, place)), '{}'),
       settled_by
  FROM retried
  LEFT JOIN contents USING (target_id, retry),
       coalesce(definition -> 'extract' -> 'regroup',
                CASE WHEN definition -> 'target' ->> 'strategy' = 'replace'
                     THEN json_build_array(definition -> 'extract' ->> 'column') END,
                definition -> 'target' -> 'key') AS names
 UNION
SELECT target_id, revisit::jsonb, settled_by FROM checkpoints, json_array_elements(checkpoint -> 'revisit') AS revisit;

ALTER TABLE siltline.rejects DROP retry, DROP revisit;

-- An image is a row as text, so its key is read by a table of its columns.
DO $$
DECLARE
    run record;
    columns text;
BEGIN
    SET LOCAL DateStyle = 'ISO, MDY';
    SET LOCAL IntervalStyle = postgres;
    FOR run IN SELECT undo.run_id, target_id, recipe,
                      coalesce(definition -> 'extract' ->> 'timezone', 'UTC') AS zone,
                      coalesce((counts ->> 'deleted')::bigint > 0, true)
                          AND NOT (layout ->> 'versioned')::boolean AS removes
                 FROM siltline.undo
                 JOIN siltline.jobs ON name = undo.job
                 LEFT JOIN siltline.runs ON id = undo.run_id
                WHERE recipe IS NOT NULL AND EXISTS (SELECT FROM siltline.undo_rows WHERE run_id = undo.run_id)
    LOOP
        -- Only the key's columns need their types.
        SELECT string_agg(format('%I %s', name, CASE WHEN run.recipe::jsonb -> 'key' ? name THEN type ELSE 'text' END), ', ' ORDER BY place)
          INTO columns
          FROM json_array_elements_text(run.recipe -> 'kept') WITH ORDINALITY AS kept (name, place),
               LATERAL (SELECT substr(definition, length(spelling) + 2) AS type
                          FROM json_array_elements_text(run.recipe -> 'columns') AS definition,
                               unnest(ARRAY[name, '"' || replace(name, '"', '""') || '"']) AS spelling
                         WHERE starts_with(definition, spelling || ' ')
                         LIMIT 1) AS typed;
        PERFORM set_config('TimeZone', run.zone, true);
        -- Each table's lock goes with the block that is rolled back, so that many runs do not exhaust the server's.
        DECLARE
            packs bigint[];
            packed_keys text[];
        BEGIN
            EXECUTE format('CREATE TYPE pg_temp.image AS (%s)', columns);
            EXECUTE format(
                'SELECT array_agg(id), array_agg(ARRAY(SELECT ARRAY[%s]::text[]::text FROM unnest(images::pg_temp.image[]) AS image)::text)
                   FROM siltline.undo_rows WHERE run_id = $1 AND images IS NOT NULL',
                (SELECT string_agg(format('image.%I::text', name), ', ') FROM json_array_elements_text(run.recipe -> 'key') AS name))
               INTO packs, packed_keys USING run.run_id;
            RAISE SQLSTATE 'P0099';
        EXCEPTION WHEN SQLSTATE 'P0099' OR undefined_object THEN
            UPDATE siltline.undo_rows
               SET target_id = run.target_id, removed = run.removes AND images IS NOT NULL,
                   keys = packed_keys[array_position(packs, id)]::text[]
             WHERE run_id = run.run_id;
        END;
    END LOOP;
END
$$;

UPDATE siltline.undo
   SET layout = pg_temp.layout(
           layout,
           coalesce((SELECT definition FROM siltline.runs JOIN siltline.revisions USING (job, revision) WHERE id = undo.run_id),
                    (SELECT pg_temp.definition(undo.job, checkpoint) FROM siltline.targets WHERE id = target_id)),
           coalesce(checkpoint, (SELECT checkpoint FROM siltline.targets WHERE id = target_id))),
       checkpoint = pg_temp.checkpoint(checkpoint, pg_temp.definition(job, checkpoint)),
       recipe = (recipe::jsonb - 'memory' || jsonb_build_object(
                    'events', CASE WHEN recipe ->> 'memory' IS NOT NULL THEN 'siltline.events_' || target_id END))::json;

-- The events of a target were kept under its name, with every variant that was read of one key and instant.
DO $$
DECLARE
    target record;
    store text;
    instant text;
    ranking text;
BEGIN
    FOR target IN SELECT id, oid
                    FROM siltline.targets,
                         LATERAL (SELECT string_agg(CASE WHEN part ~ '[."]' THEN '"' || replace(part, '"', '""') || '"' ELSE part END, '.')
                                    FROM unnest(ARRAY[schema_name, table_name]) AS part) AS spelt (stem),
                         pg_class
                   WHERE relnamespace = 'siltline'::regnamespace AND relkind = 'r'
                     AND CASE WHEN octet_length(convert_to(stem, 'UTF8')) <= 56 THEN relname::text = stem || '_events'
                              ELSE right(relname, 16) = '_' || left(encode(sha256(convert_to(stem, 'UTF8')), 'hex'), 8) || '_events' END
    LOOP
        SELECT string_agg(pg_get_indexdef(indexrelid, place, true), ', ' ORDER BY place) INTO instant
          FROM pg_index, generate_series(1, indnkeyatts) AS place WHERE indrelid = target.oid;
        SELECT string_agg(format('%I::text COLLATE "C"', attname), ', ' ORDER BY attname = 'dw_read_in', attnum) INTO ranking
          FROM pg_attribute WHERE attrelid = target.oid AND attnum > 0 AND NOT attisdropped;
        store := 'siltline.events_' || target.id;
        EXECUTE format('ALTER TABLE %s RENAME TO %I', target.oid::regclass, 'events_' || target.id);
        EXECUTE format('ALTER TABLE %s ADD dw_added_in bigint, ADD dw_replaced_in bigint', store);
        -- The variant that sorted first counted. Any other was replaced by the first run that read a better one.
        EXECUTE format(
            'CREATE TEMPORARY TABLE variants AS
             SELECT *, min(dw_read_in) OVER whole AS dw_first_read, min(dw_read_in) OVER better AS dw_beaten
               FROM %s
             WINDOW whole AS (PARTITION BY %s), better AS (whole ORDER BY %s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)',
            store, instant, ranking);
        UPDATE variants SET dw_added_in = dw_read_in, dw_read_in = dw_first_read, dw_replaced_in = dw_beaten;
        ALTER TABLE variants DROP dw_first_read, DROP dw_beaten;
        EXECUTE format('TRUNCATE %1$s; INSERT INTO %1$s SELECT * FROM variants; DROP TABLE variants', store);
        EXECUTE format('CREATE INDEX ON %s (dw_replaced_in) WHERE dw_replaced_in IS NOT NULL', store);
    END LOOP;
END
$$;

-- The highest key was kept only where siltline counted keys itself.
UPDATE siltline.targets
   SET highest_key = greatest(highest_key, (
           SELECT max(last_value)
             FROM pg_depend
             JOIN pg_class AS feeder ON classid = 'pg_class'::regclass AND feeder.oid = objid
             JOIN pg_sequences ON (schemaname, sequencename) = ((SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname)
             JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE refobjid = to_regclass(format('%I.%I', schema_name, table_name))
              AND attname = coalesce(pg_temp.definition(job, checkpoint) -> 'target' -> 'names' ->> 'key', 'dw_key'))),
       layout = pg_temp.layout(layout, pg_temp.definition(job, checkpoint), checkpoint),
       checkpoint = pg_temp.checkpoint(checkpoint, pg_temp.definition(job, checkpoint));

DROP FUNCTION pg_temp.checkpoint, pg_temp.layout, pg_temp.key, pg_temp.known, pg_temp.definition, pg_temp.digest;
