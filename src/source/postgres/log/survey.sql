-- How the publication $2 sees the table $1, as a `Facts`.
WITH family AS (
    SELECT member.oid, member.oid::regclass::text AS name, relkind, relpersistence, relreplident,
           (SELECT xmin::text FROM pg_inherits WHERE inhrelid = member.oid LIMIT 1) AS attached,
           (SELECT ARRAY(SELECT attname FROM pg_attribute
                          WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1]) ORDER BY attname)
              FROM pg_index
             WHERE indrelid = member.oid AND indisvalid AND indimmediate
               AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) AS identity,
           {generated_in_identity} AS generated
      FROM pg_class AS member
     WHERE member.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree($1::bigint::oid)) || $1::bigint::oid)
), publication AS (
    SELECT oid, xmin::text AS edition, pubowner, {sends_all} AS sends_all FROM pg_publication WHERE pubname = $2::text
)
SELECT json_build_object(
           'members', (
               SELECT json_agg(json_build_object(
                          'oid', oid::text, 'name', name, 'attached', attached, 'generated', generated,
                          'is_logged', relpersistence = 'p' AND relkind <> 'f',
                          'identity', CASE WHEN relreplident <> 'f' THEN coalesce(identity, '{}') END) ORDER BY oid)
                 FROM family WHERE relkind <> 'p' OR oid = $1::bigint::oid),
           'has_primary_key', EXISTS (SELECT FROM pg_index WHERE indrelid = $1::bigint::oid AND indisprimary AND indimmediate),
           'deferrable', ARRAY(SELECT relname FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
                                WHERE indrelid = $1::bigint::oid AND NOT indimmediate),
           'columns', ARRAY(SELECT json_build_object('name', attname, 'ty', atttypid || '/' || atttypmod)
                              FROM pg_attribute
                             WHERE attrelid = $1::bigint::oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                             ORDER BY attnum),
           -- What is built in has no entry in `pg_depend`.
           'computed', (
               SELECT coalesce(json_object_agg(attname, CASE
                          WHEN NOT EXISTS (SELECT FROM pg_depend
                                            WHERE ((classid, objid) = ('pg_attrdef'::regclass, pg_attrdef.oid)
                                                   OR (classid, objid, objsubid) = ('pg_class'::regclass, attrelid, attnum))
                                              AND refclassid <> 'pg_class'::regclass AND refobjid >= 16384)
                          THEN pg_get_expr(adbin, adrelid) END), '{}')
                 FROM pg_attribute JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                WHERE attrelid = $1::bigint::oid AND attgenerated <> ''),
           'money_scale', scale(0::money::numeric),
           -- A row filter or a column list leaves changes out. Version 14 has neither.
           'entry', (
               SELECT edition || '/' || entry.oid FROM publication JOIN pg_publication_rel AS entry ON prpubid = publication.oid
                WHERE prrelid = $1::bigint::oid AND sends_all
                  AND num_nonnulls(to_jsonb(entry) ->> 'prqual', to_jsonb(entry) ->> 'prattrs') = 0),
           'relative', (
               SELECT min(prrelid::regclass::text) FROM publication JOIN pg_publication_rel ON prpubid = publication.oid
                WHERE prrelid <> $1::bigint::oid
                  AND prrelid = ANY (ARRAY(SELECT oid FROM family UNION ALL SELECT pg_partition_ancestors($1::bigint::oid)::oid))),
           'may_publish', pg_has_role((SELECT relowner FROM pg_class WHERE oid = $1::bigint::oid), 'USAGE')
               AND coalesce((SELECT pg_has_role(pubowner, 'USAGE') FROM publication),
                            has_database_privilege(current_database(), 'CREATE')))
