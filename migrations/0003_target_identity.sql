-- A target gets an id of its own, under which every store keeps its values, searchable by key.

-- `abandoned_at` is since when it has had no job, and `infinity` once its stores have been emptied for that.
ALTER TABLE siltline.targets ADD id bigint GENERATED ALWAYS AS IDENTITY UNIQUE, ADD abandoned_at timestamptz;
ALTER TABLE siltline.undo ADD target_id bigint;
CREATE INDEX ON siltline.undo (target_id, run_id);
-- Under a publication of all tables, only a table with a replica identity can be updated.
ALTER TABLE siltline.unfilled ADD target_id bigint, REPLICA IDENTITY FULL;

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
    -- A run that asks for a unit itself, and so does not settle it.
    asked_by   bigint,
    settled_by bigint
);
CREATE INDEX ON siltline.pending (target_id, settled_by);
ALTER TABLE siltline.pending REPLICA IDENTITY FULL;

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
CREATE INDEX ON definitions (job, digests);
ANALYZE definitions;

CREATE FUNCTION pg_temp.definition(of_job text, checkpoint json) RETURNS json LANGUAGE sql STABLE AS
    $$ SELECT definition FROM definitions WHERE job = of_job AND digests = (checkpoint -> 'definition')::jsonb $$;

-- The loaded column that a job means by a name.
CREATE FUNCTION pg_temp.known(layout json, name text) RETURNS json RETURN (
    SELECT known FROM json_array_elements(layout -> 'columns') AS known
     WHERE lower(known ->> 'name') = lower(name)
        OR EXISTS (SELECT FROM json_array_elements_text(known -> 'source_names') AS was WHERE lower(was) = lower(name))
     ORDER BY known ->> 'name' = name DESC, lower(known ->> 'name') = lower(name) DESC
     LIMIT 1);

-- What the source calls a loaded column. A name that came back was not listed again.
CREATE FUNCTION pg_temp.source_name(known json) RETURNS text RETURN
    CASE WHEN (known -> 'source_names')::jsonb ? (known ->> 'name') THEN known ->> 'name'
         ELSE known -> 'source_names' ->> -1 END;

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
                       WHEN known ->> 'name' = ANY (key) THEN 'key'
                       WHEN (known ->> 'overwritten')::boolean THEN 'overwritten'
                       WHEN (known ->> 'compared')::boolean THEN 'tracked'
                       ELSE 'carried' END)
              FROM pg_temp.key(layout, definition) AS key,
                   json_array_elements(layout -> 'columns') WITH ORDINALITY AS listed (known, place)
             ORDER BY place),
        'dropped', layout -> 'dropped',
        'excluded', ARRAY(SELECT json_build_object('given', key, 'name', key, 'number', value)
                            FROM json_each(layout -> 'excluded')),
        'dating', CASE WHEN definition -> 'source' ->> 'rows' = 'events' THEN json_build_object(
            'effective', coalesce(pg_temp.known(layout, definition -> 'target' ->> 'effective') ->> 'name',
                                  definition -> 'target' ->> 'effective'),
            'timezone', coalesce(definition -> 'extract' ->> 'timezone', 'UTC'),
            'transform', coalesce(definition -> 'transform', '[]'),
            'table', definition -> 'source' -> 'table',
            'query', definition -> 'source' -> 'query') END) END;

-- Built field by field, since jsonb would reorder the job's columns.
CREATE FUNCTION pg_temp.checkpoint(checkpoint json, definition json) RETURNS json RETURN
    CASE WHEN checkpoint IS NOT NULL THEN json_build_object(
        'definition', definition, 'target', checkpoint -> 'target', 'target_has_rows', checkpoint -> 'target_has_rows',
        'source', checkpoint -> 'source', 'void', checkpoint -> 'void') END;

-- Each target's name, as recipes and the names of events tables have it.
CREATE TEMPORARY TABLE spellings ON COMMIT DROP AS
SELECT id, (SELECT string_agg(CASE WHEN part ~ '[."]' THEN '"' || replace(part, '"', '""') || '"' ELSE part END, '.')
              FROM unnest(ARRAY[schema_name, table_name]) AS part) AS stem
  FROM siltline.targets;
CREATE INDEX ON spellings (stem);
ANALYZE spellings;

-- A job may have moved to another table since a run.
UPDATE siltline.undo SET target_id = (SELECT id FROM spellings WHERE stem = recipe ->> 'table');
UPDATE siltline.undo SET target_id = id FROM siltline.targets WHERE target_id IS NULL AND targets.job = undo.job;

-- A value that `to_json` wrote, as its cast to text would have it.
CREATE FUNCTION pg_temp.as_text(value text, type text) RETURNS text IMMUTABLE RETURN
    CASE WHEN type LIKE 'timestamp%' THEN regexp_replace(replace(value, 'T', ' '), '([+-]\d\d):00( BC)?$', '\1\2')
         WHEN type ~ '^(character\(|bpchar)' THEN rtrim(value)
         ELSE value END;

-- A `json` column may hold escapes that no operator can read past.
CREATE FUNCTION pg_temp.readable(content json) RETURNS json IMMUTABLE RETURN
    regexp_replace(content::text, '(?<!\\)((?:\\\\)*)\\u(?:0000|[dD][89a-fA-F]..)', '\1?', 'g')::json;

WITH keys AS MATERIALIZED (
    SELECT target.id, job,
           ARRAY(SELECT pg_temp.known(layout, name) FROM unnest(pg_temp.key(layout, definition)) AS name) AS columns
      FROM siltline.targets AS target
      JOIN siltline.jobs ON jobs.name = job
)
UPDATE siltline.rejects AS reject
   SET target_id = keys.id,
       key = (SELECT CASE WHEN bool_and(name IS NOT NULL)
                          THEN array_agg(pg_temp.as_text(rejected ->> name, known ->> 'ty') ORDER BY place) END
                FROM pg_temp.readable(content) AS rejected
               CROSS JOIN unnest(columns) WITH ORDINALITY AS part (known, place)
                LEFT JOIN LATERAL (SELECT name
                                     FROM (SELECT known ->> 'name'
                                            UNION ALL
                                           SELECT json_array_elements_text(known -> 'source_names')) AS was (name)
                                    WHERE rejected -> name IS NOT NULL
                                    LIMIT 1) AS named ON true)
  FROM siltline.runs AS run
  JOIN keys USING (job)
 WHERE run.id = reject.run_id;

UPDATE siltline.unfilled
   SET target_id = fill.target_id
  FROM (SELECT DISTINCT (known ->> 'filled_by')::bigint AS run_id, target_id
          FROM (SELECT id, layout FROM siltline.targets
                 UNION ALL
                SELECT target_id, layout FROM siltline.undo) AS layouts (target_id, layout),
               json_array_elements(layout -> 'columns') AS known) AS fill
 WHERE fill.run_id = unfilled.run_id;
-- No layout leads to these.
DELETE FROM siltline.unfilled WHERE target_id IS NULL;

-- Rows to read again were listed in each checkpoint, by position, under the columns that `names` works out.
-- Some units also go by the row's date now, which its reject holds.
-- A unit is noted once, as settled by the last run that found it listed.
WITH checkpoints AS (
    SELECT id AS target_id, job, layout, checkpoint, NULL::bigint AS settled_by FROM siltline.targets
     UNION ALL
    SELECT target_id, job, layout, checkpoint, run_id FROM siltline.undo WHERE target_id IS NOT NULL
), lists AS MATERIALIZED (
    SELECT target_id, settled_by, checkpoint -> 'retry' AS retries,
           ARRAY(SELECT coalesce(pg_temp.source_name(pg_temp.known(layout, name)), name)
                   FROM json_array_elements_text(coalesce(
                            definition -> 'extract' -> 'regroup',
                            CASE WHEN definition -> 'target' ->> 'strategy' = 'replace'
                                 THEN json_build_array(definition -> 'extract' ->> 'column') END,
                            definition -> 'target' -> 'key')) AS name
                  WHERE name IS NOT NULL) AS names,
           ARRAY(SELECT known::jsonb
                   FROM unnest(ARRAY[definition -> 'target' ->> 'effective', definition -> 'extract' ->> 'column']) AS name,
                        pg_temp.known(layout, name) AS known
                  WHERE pg_temp.source_name(known) IS NOT NULL) AS dates
      FROM checkpoints, pg_temp.definition(job, checkpoint) AS definition
     WHERE json_array_length(checkpoint -> 'retry') > 0
), retried AS (
    SELECT DISTINCT ON (target_id, retry, names) target_id, settled_by, names, dates,
           ARRAY(SELECT json_array_elements_text(listed)) AS retry
      FROM lists, json_array_elements(retries) AS listed
     ORDER BY target_id, retry, names, settled_by DESC NULLS FIRST
), contents AS (
    SELECT DISTINCT target_id, retry, content::text FROM siltline.rejects WHERE retry IS NOT NULL
), units (target_id, unit, settled_by) AS (
    SELECT target_id,
           coalesce((SELECT jsonb_object_agg(pg_temp.source_name(known::json),
                                             pg_temp.as_text(rejected ->> (known ->> 'name'), known ->> 'ty'))
                       FROM pg_temp.readable(content::json) AS rejected, unnest(dates) AS known
                      WHERE rejected -> (known ->> 'name') IS NOT NULL), '{}')
           || CASE WHEN cardinality(names) = cardinality(retry) THEN jsonb_object(names, retry) ELSE '{}' END,
           settled_by
      FROM retried
      LEFT JOIN contents USING (target_id, retry)
     UNION ALL
    SELECT target_id, revisit::jsonb, settled_by FROM checkpoints, json_array_elements(checkpoint -> 'revisit') AS revisit
)
INSERT INTO siltline.pending (target_id, unit, settled_by)
SELECT DISTINCT ON (target_id, unit) * FROM units ORDER BY target_id, unit, settled_by DESC NULLS FIRST;

ALTER TABLE siltline.rejects DROP retry, DROP revisit;

-- Which of a run's images were of deleted rows was not noted, so all count as such if any may be.
CREATE TEMPORARY TABLE recipes ON COMMIT DROP AS
SELECT undo.run_id, target_id, json_array_length(recipe -> 'kept') AS width,
       CASE WHEN definition IS NULL THEN (layout ->> 'versioned')::boolean IS NOT TRUE
            WHEN definition -> 'target' ->> 'strategy' = 'replace' THEN true
            WHEN definition -> 'target' ->> 'on_delete' = 'delete' THEN counts ->> 'deleted' IS DISTINCT FROM '0'
            ELSE false END AS removes,
       -- A row's text has each value as it is printed, which for these types is not its cast to text.
       (SELECT coalesce(string_agg(format('field_%s%s::text', place, (
                   SELECT '::' || substring(substr(defined, length(spelling) + 2) FROM '^(boolean|inet|character\(\d+\)|bpchar)(?: |$)')
                     FROM json_array_elements_text(recipe -> 'columns') AS defined,
                          unnest(ARRAY[name, '"' || replace(name, '"', '""') || '"']) AS spelling
                    WHERE starts_with(defined, spelling || ' ')
                    LIMIT 1)), ', ' ORDER BY rank), '')
          FROM json_array_elements_text(recipe -> 'key') WITH ORDINALITY AS part (name, rank)
          JOIN json_array_elements_text(recipe -> 'kept') WITH ORDINALITY AS kept (name, place) USING (name)) AS key
  FROM siltline.undo
  LEFT JOIN siltline.runs ON id = undo.run_id
  LEFT JOIN siltline.revisions ON (revisions.job, revisions.revision) = (runs.job, runs.revision)
 WHERE recipe IS NOT NULL;
CREATE INDEX ON recipes (width, key);
ANALYZE recipes;

-- An image is a row as text, so a type of as many text fields takes it apart. Each type holds locks until the commit,
-- which is why runs share them.
DO $$
DECLARE
    shape record;
BEGIN
    FOR shape IN SELECT DISTINCT width, key FROM recipes LOOP
        IF to_regtype('pg_temp.image_' || shape.width) IS NULL THEN
            EXECUTE format('CREATE TYPE pg_temp.image_%s AS (%s)', shape.width,
                           (SELECT string_agg(format('field_%s text', place), ', ') FROM generate_series(1, shape.width) AS place));
        END IF;
        EXECUTE format(
            'UPDATE siltline.undo_rows AS pack
                SET target_id = recipes.target_id, removed = removes AND images IS NOT NULL,
                    keys = (SELECT array_agg(ARRAY[%s]::text[]::text) FROM unnest(images::pg_temp.image_%s[]))
               FROM recipes
              WHERE recipes.run_id = pack.run_id AND (width, recipes.key) = ($1, $2)',
            shape.key, shape.width)
          USING shape.width, shape.key;
    END LOOP;
END
$$;

-- Their run was reverted or has expired.
DELETE FROM siltline.undo_rows WHERE NOT EXISTS (SELECT FROM siltline.undo WHERE run_id = undo_rows.run_id);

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
    columns text;
BEGIN
    -- A long name was cut, and ends in its digest.
    FOR target IN SELECT id, oid
                    FROM pg_class
                   CROSS JOIN unnest(ARRAY[relname::text, substring(relname FROM '_[0-9a-f]{8}_events$')]) AS ending
                    JOIN spellings
                      ON ending = CASE WHEN octet_length(convert_to(stem, 'UTF8')) <= 56 THEN stem || '_events'
                                       ELSE '_' || left(encode(sha256(convert_to(stem, 'UTF8')), 'hex'), 8) || '_events' END
                   WHERE relnamespace = 'siltline'::regnamespace AND relkind = 'r'
    LOOP
        SELECT string_agg(pg_get_indexdef(indexrelid, place, true), ', ' ORDER BY place) INTO instant
          FROM pg_index, generate_series(1, indnkeyatts) AS place
         WHERE indexrelid = (SELECT min(indexrelid) FROM pg_index
                              WHERE indrelid = target.oid AND indnkeyatts > 1
                                AND pg_get_indexdef(indexrelid, indnkeyatts, true) = 'dw_changed_at');
        SELECT string_agg(format('%I::text COLLATE "C"', attname), ', ' ORDER BY attname = 'dw_read_in', attnum),
               string_agg(format('%I', attname), ', ') FILTER (WHERE attname <> 'dw_read_in')
          INTO ranking, columns
          FROM pg_attribute WHERE attrelid = target.oid AND attnum > 0 AND NOT attisdropped;
        store := 'siltline.events_' || target.id;
        EXECUTE format('ALTER TABLE %s RENAME TO %I', target.oid::regclass, 'events_' || target.id);
        EXECUTE format('ALTER TABLE %s ADD dw_added_in bigint, ADD dw_replaced_in bigint', store);
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', store);
        -- The variant that sorted first counted. Any other was replaced by the first run that read a better one.
        -- A temporary copy would hold a dozen more locks for each target.
        EXECUTE format(
            'WITH variants AS (DELETE FROM %1$s RETURNING *)
             INSERT INTO %1$s (%2$s, dw_read_in, dw_added_in, dw_replaced_in)
             SELECT %2$s, min(dw_read_in) OVER whole, dw_read_in, min(dw_read_in) OVER better
               FROM variants
             WINDOW whole AS (PARTITION BY %3$s), better AS (whole ORDER BY %4$s ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)',
            store, columns, coalesce(instant, ranking), ranking);
        EXECUTE format('CREATE INDEX ON %s (dw_replaced_in) WHERE dw_replaced_in IS NOT NULL', store);
    END LOOP;
END
$$;

-- The highest key was kept only where siltline counted keys itself.
UPDATE siltline.targets
   SET highest_key = greatest(highest_key, (
           SELECT max(CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(seqrelid) END)
             FROM pg_depend
             JOIN pg_sequence ON classid = 'pg_class'::regclass AND seqrelid = objid
             JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
            WHERE refclassid = 'pg_class'::regclass
              AND refobjid = (SELECT oid FROM pg_class
                               WHERE relname = table_name::name
                                 AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema_name::name))
              AND attname = coalesce(pg_temp.definition(job, checkpoint) -> 'target' -> 'names' ->> 'key', 'dw_key'))),
       layout = pg_temp.layout(layout, pg_temp.definition(job, checkpoint), checkpoint),
       checkpoint = pg_temp.checkpoint(checkpoint, pg_temp.definition(job, checkpoint));

DROP FUNCTION pg_temp.checkpoint, pg_temp.layout, pg_temp.key, pg_temp.source_name, pg_temp.known, pg_temp.definition,
              pg_temp.digest, pg_temp.as_text, pg_temp.readable;
