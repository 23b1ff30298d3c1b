-- The capture on the table whose oid is $1, and what its row images look like.
WITH RECURSIVE family (member) AS (
    SELECT $1::text::oid
     UNION
    SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = member)) FROM family
), capture AS (
    SELECT pg_proc.oid AS function, proname, pg_proc.xmin,
           (SELECT relfilenode FROM pg_class WHERE relname = proname AND relnamespace = pronamespace) AS file,
           EXISTS (SELECT FROM pg_class WHERE relname = 'readers' AND relnamespace = pronamespace) AS has_readers
      FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
     WHERE tgrelid = $1::text::oid AND tgparentid = 0 AND pronamespace = to_regnamespace('siltline_capture')
     LIMIT 1
), triggers AS (
    SELECT found.*
      FROM family, capture,
           LATERAL (SELECT oid, xmin, tgenabled FROM pg_trigger WHERE tgrelid = member AND tgfoid = function OFFSET 0) AS found
), orders AS (
    SELECT member,
           ARRAY(SELECT (SELECT attnum FROM pg_attribute WHERE attrelid = $1::text::oid AND attname = own.attname)
                   FROM pg_attribute AS own
                  WHERE attrelid = member AND attnum > 0 AND NOT attisdropped
                  ORDER BY own.attnum) AS numbers
      FROM family
)
SELECT json_build_object(
           'changes', (SELECT proname FROM capture),
           -- A row trigger on the table and on each partition, and one for TRUNCATE.
           'sound', (SELECT count(*) FROM triggers WHERE tgenabled = 'A') = (SELECT count(*) + 1 FROM family)
                    AND EXISTS (SELECT FROM capture WHERE file IS NOT NULL AND has_readers),
           'has_schema', to_regnamespace('siltline_capture') IS NOT NULL,
           'owner', pg_get_userbyid(relowner),
           'login', current_user,
           'stamp', concat((SELECT left(encode(sha256(string_agg(concat(oid, ':', xmin), ',' ORDER BY oid)::bytea), 'hex'), 16)
                              FROM triggers),
                           (SELECT concat(':', xmin, ':', file) FROM capture)),
           'width', relnatts,
           'orders', (SELECT coalesce(json_object_agg(member, numbers), '{}') FROM orders
                       WHERE numbers <> ARRAY(SELECT unnest(numbers) ORDER BY 1)),
           'computed', (SELECT coalesce(json_object_agg(attname, pg_get_expr(adbin, adrelid)), '{}')
                          FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                         WHERE attrelid = pg_class.oid AND attgenerated = 'v'))
  FROM pg_class
 WHERE oid = $1::text::oid
