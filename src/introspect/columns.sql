-- Describes each row of `fields (place, name, type, modifier, relation, number, stored)` as a `Column`.
SELECT coalesce(json_agg(json_build_object(
           'name', fields.name,
           'ty', format_type(base.type, base.modifier) || CASE WHEN base.arrays > 0 THEN '[]' ELSE '' END,
           'declared', format_type(fields.type, fields.modifier),
           'portability', base.portability,
           'labels', CASE WHEN base.type < 16384 THEN '{}' ELSE ARRAY(
               SELECT hashtext(oid || ' ' || enumlabel) FROM pg_enum WHERE enumtypid = base.type ORDER BY oid) END,
           'number', CASE WHEN fields.stored THEN fields.number END,
           'not_null', coalesce(fields.stored AND attribute.attnotnull, false) AND NOT EXISTS (
               SELECT FROM pg_constraint
                WHERE conrelid = fields.relation AND contype = 'n' AND NOT convalidated AND conkey[1] = fields.number),
           'has_default', coalesce(attribute.atthasdef OR attribute.attidentity <> '', false),
           'generated', coalesce(attribute.attgenerated <> '', false),
           'loose', attribute.attcollation >= 16384 AND (
               SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attribute.attcollation) IS TRUE
               AND attribute.attnum IS NOT NULL,
           'cached_sequence', (attribute.atthasdef OR attribute.attidentity <> '') IS TRUE AND (
               SELECT bool_or((SELECT seqcache > 1 FROM pg_sequence WHERE seqrelid = feeder.oid))
                 FROM (SELECT objid FROM pg_depend
                        WHERE refclassid = 'pg_class'::regclass AND classid = 'pg_class'::regclass
                          AND refobjid = fields.relation AND refobjsubid = fields.number
                        UNION ALL
                       SELECT refobjid FROM pg_depend
                        WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass
                          AND objid = (SELECT oid FROM pg_attrdef
                                        WHERE adrelid = fields.relation AND adnum = fields.number)
                      ) AS feeder (oid)) IS TRUE
       ) ORDER BY fields.place), '[]')
  FROM fields
  LEFT JOIN LATERAL (
       SELECT * FROM pg_attribute WHERE attrelid = fields.relation AND attnum = fields.number LIMIT 1
       ) AS attribute ON true
 CROSS JOIN LATERAL (
       -- Peels domains and arrays off until a type is left that is neither.
       WITH RECURSIVE peeled (type, modifier, arrays, depth) AS (
           SELECT fields.type, fields.modifier, 0, 0
            UNION ALL
           SELECT inside.type, greatest(peeled.modifier, inside.modifier), arrays + inside.is_array::int, depth + 1
             FROM peeled,
                  LATERAL (SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, typtypmod, typtype <> 'd'
                             FROM pg_type
                            WHERE oid = peeled.type AND (typtype = 'd' OR typinput = 'array_in'::regproc)
                            LIMIT 1) AS inside (type, modifier, is_array))
       SELECT type, modifier, arrays,
              (SELECT CASE
                      WHEN arrays > 1 OR typtype IN ('c', 'e', 'p') THEN '"local"'
                      WHEN oid < 16384 AND (typreceive = 0 OR typcategory = 'Z' AND typname <> 'char'
                                            OR typname LIKE 'reg%' OR typname = 'pg_node_tree') THEN '"local"'
                      WHEN oid < 16384 THEN '"built_in"'
                      WHEN typtype = 'b' THEN json_build_object('extension', typname)
                      ELSE '"local"' END
                 FROM pg_type WHERE oid = peeled.type) AS portability
         FROM peeled ORDER BY depth DESC LIMIT 1
       ) AS base
