-- Those of the tables $1 that are published with their updates or deletes, and have no replica identity.
SELECT leaf.oid::regclass::text
  FROM pg_class AS leaf
 WHERE EXISTS (SELECT FROM pg_publication)
   AND leaf.oid = ANY ($1::text[]::oid[]) AND relreplident = 'd'
   AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = leaf.oid AND indisprimary)
   AND EXISTS (
       SELECT FROM pg_publication AS publication, pg_class AS member
        WHERE (pubupdate OR pubdelete)
          AND member.oid = ANY (leaf.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(leaf.oid)))
          AND (puballtables
               OR (publication.oid, member.oid) IN (SELECT prpubid, prrelid FROM pg_publication_rel)
               OR (publication.oid, member.relnamespace) IN (SELECT pnpubid, pnnspid FROM pg_publication_namespace)))
