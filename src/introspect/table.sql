-- The table named $2, in the schema $1 or else on the search path: its schema, its name and its `Shape`.
SELECT nspname::text, relname::text, json_build_object(
           'kind', CASE WHEN relkind = 'p' THEN 'partitioned'
                        WHEN relkind = 'v' THEN 'view'
                        WHEN relkind <> 'r' THEN 'other'
                        WHEN relhassubclass AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = found.oid)
                        THEN 'inherited'
                        ELSE 'table' END,
           'columns', (
               WITH fields (place, name, type, modifier, relation, number, stored) AS (
                   SELECT attnum, attname, atttypid, atttypmod, attrelid, attnum, true
                     FROM pg_attribute
                    WHERE attrelid = found.oid AND attnum > 0 AND NOT attisdropped)
               {columns}),
           'indexes', (
               SELECT coalesce(json_agg(json_build_object(
                          'name', (SELECT relname FROM pg_class WHERE oid = indexrelid),
                          'unique', indisunique AND NOT EXISTS (
                              SELECT FROM unnest(indkey[0:indnkeyatts - 1]) AS number
                               WHERE number > 0 AND NOT has_column_privilege(indrelid, number, 'SELECT')),
                          -- Before version 15 there is no such column.
                          'equates_nulls', to_jsonb(pg_index) @> '{"indnullsnotdistinct": true}',
                          'is_constraint', EXISTS (
                              SELECT FROM pg_constraint
                               WHERE conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u', 'x')),
                          'over', ARRAY(
                              SELECT (SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum = number)
                                FROM unnest(indkey[0:indnkeyatts - 1]) AS number
                               WHERE indexprs IS NULL),
                          'columns', ARRAY(
                              SELECT (SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum = number)
                                FROM unnest(indkey[0:indnkeyatts - 1]) AS number
                               WHERE indisvalid AND indpred IS NULL AND indexprs IS NULL)
                      ) ORDER BY indisprimary DESC, indexrelid), '[]')
                 FROM pg_index WHERE indrelid = found.oid),
           'storage', json_build_object('id', found.oid::text, 'files', (
               WITH RECURSIVE family (member) AS (
                   SELECT found.oid
                    UNION
                   SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = member)) FROM family)
               -- A concurrent refresh keeps a materialized view's file, but writes its row here.
               SELECT coalesce(json_object_agg(member, file), '{}')
                 FROM family,
                      LATERAL (SELECT relfilenode || CASE relkind WHEN 'm' THEN '/' || xmin ELSE '' END FROM pg_class
                                WHERE oid = member AND relkind IN ('r', 'm', 'f') LIMIT 1) AS leaf (file))))
  FROM pg_class AS found
  JOIN pg_namespace ON pg_namespace.oid = relnamespace
 WHERE found.oid = coalesce(
       (SELECT oid FROM pg_class
         WHERE relname = $2::text AND relkind IN ('r', 'p', 'v', 'm', 'f')
           AND CASE WHEN $1::text IS NULL THEN pg_table_is_visible(oid)
                    WHEN $1 = 'pg_temp' THEN relnamespace = pg_my_temp_schema()
                    ELSE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) END),
       (SELECT min(oid::bigint)::oid FROM pg_class
         WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
           AND CASE WHEN lower(relname::text COLLATE "default") <> lower($2) THEN false
                    WHEN $1 IS NULL THEN pg_table_is_visible(oid)
                    ELSE relnamespace IN (SELECT oid FROM pg_namespace
                                           WHERE lower(nspname::text COLLATE "default") = lower($1)) END
        HAVING count(*) = 1))
