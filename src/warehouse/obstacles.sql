-- One of the columns $2 of the table $1 whose type cannot be altered, and what is in the way: NULL for a partition key.
WITH RECURSIVE family (member) AS (
    SELECT $1::text::regclass::oid
     UNION
    SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member
), widened AS (
    SELECT attrelid, attnum, attname FROM pg_attribute JOIN family ON attrelid = member WHERE attname = ANY ($2::text[])
)
SELECT attname::text, pg_describe_object(classid, objid, objsubid)
  FROM widened
  JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
 WHERE classid = ANY ('{pg_rewrite, pg_trigger, pg_policy, pg_proc, pg_publication_rel}'::regclass[])
    OR classid = 'pg_attrdef'::regclass AND (SELECT adnum FROM pg_attrdef WHERE oid = objid) <> attnum
 UNION ALL
SELECT attname::text, NULL
  FROM widened
  JOIN pg_partitioned_table ON partrelid = attrelid AND attnum = ANY (partattrs)
 LIMIT 1
