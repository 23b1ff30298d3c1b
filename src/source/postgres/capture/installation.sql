-- The capture on the table whose oid is given, and what its row images look like.
WITH RECURSIVE family (member) AS (
    SELECT {table}
     UNION
    SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = member)) FROM family
), capture AS (
    SELECT pg_proc.oid AS function, proname, pg_proc.xmin,
           (SELECT relfilenode FROM pg_class WHERE relname = proname AND relnamespace = pronamespace) AS file,
           substring(prosrc FROM '(?n)^{label}(.*)$') AS label,
           -- No one has touched it since the script wrote both.
           (SELECT lister.xmin = pg_proc.xmin FROM pg_proc AS lister
             WHERE (lister.proname, lister.pronamespace) = (pg_proc.proname, pg_proc.pronamespace) AND lister.pronargs = 1
             LIMIT 1) AS is_as_written
      FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
     WHERE tgrelid = {table} AND tgparentid = 0 AND pronamespace = to_regnamespace('siltline_capture')
     LIMIT 1
), records AS (
    SELECT relname, has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT') AS readable
      FROM pg_class WHERE relname IN ('readers', 'columns') AND relnamespace = to_regnamespace('siltline_capture')
), triggers AS (
    SELECT found.*
      FROM family, capture,
           LATERAL (SELECT oid, xmin, tgenabled FROM pg_trigger WHERE tgrelid = member AND tgfoid = function OFFSET 0) AS found
), orders AS (
    SELECT member,
           ARRAY(SELECT (SELECT attnum FROM pg_attribute WHERE attrelid = {table} AND attname = own.attname)
                   FROM pg_attribute AS own
                  WHERE attrelid = member AND attnum > 0 AND NOT attisdropped
                  ORDER BY own.attnum) AS numbers
      FROM family
)
SELECT json_build_object(
           'changes', (SELECT proname FROM capture),
           -- A row trigger on the table and on each partition, and one for TRUNCATE.
           'sound', (SELECT count(*) FROM triggers WHERE tgenabled = 'A') = (SELECT count(*) + 1 FROM family)
                    AND EXISTS (SELECT FROM capture WHERE file IS NOT NULL)
                    AND EXISTS (SELECT FROM records WHERE relname = 'readers'),
           'has_readers', EXISTS (SELECT FROM records WHERE relname = 'readers' AND readable),
           'has_columns', EXISTS (SELECT FROM records WHERE relname = 'columns' AND readable),
           'tables', ARRAY(SELECT relname FROM pg_class
                            WHERE relnamespace = to_regnamespace('siltline_capture') AND relkind = 'r'),
           'is_published', {is_published},
           'is_subscribed', EXISTS (SELECT FROM capture, pg_subscription_rel JOIN pg_class AS own ON own.oid = srrelid
                                     WHERE own.relname = proname AND own.relnamespace = to_regnamespace('siltline_capture')),
           'has_schema', to_regnamespace('siltline_capture') IS NOT NULL,
           'owner', pg_get_userbyid(relowner),
           'login', current_user,
           'triggers', (SELECT left(encode(sha256(string_agg(concat(oid, ':', xmin), ',' ORDER BY oid)::bytea), 'hex'), 16)
                          FROM triggers),
           'function', (SELECT json_build_object('version', xmin::text, 'file', file::text, 'label', label::json,
                                                 'is_as_written', is_as_written IS TRUE)
                          FROM capture),
           'width', relnatts,
           'orders', (SELECT coalesce(json_object_agg(member, numbers), json_build_object()) FROM orders
                       WHERE numbers <> ARRAY(SELECT unnest(numbers) ORDER BY 1)),
           'computed', (SELECT coalesce(json_object_agg(attname, pg_get_expr(adbin, adrelid)), json_build_object())
                          FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                         WHERE attrelid = pg_class.oid AND attgenerated = 'v'))
  FROM pg_class
 WHERE oid = {table}
