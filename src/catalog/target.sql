-- $1 and $2 name the table and $3 the job. $4 is its slice as the catalog knows it, and $5 as the job writes it.
WITH slices AS (
    SELECT * FROM siltline.targets WHERE (schema_name, table_name) = ($1, $2)
)
SELECT coalesce(own.id, 0) AS id, own.layout, CASE WHEN own.job = $3 THEN own.checkpoint END AS checkpoint,
       coalesce(first.id, 0) AS journal_id, coalesce(first.turn, 0) AS turn, siltline.watched(first.id), whole.*,
       (SELECT checkpoint
          FROM slices
         WHERE checkpoint IS NOT NULL
         ORDER BY id = own.id DESC, saved_at DESC
         LIMIT 1) #> '{definition, target}' AS last_spec,
       (SELECT min(least(saved_at, (SELECT started_at FROM siltline.runs WHERE id = slices.run_id)))
          FROM slices
         WHERE id = own.id OR (layout IS NOT NULL AND (own.id IS NULL OR job IS NOT NULL))) AS last_read_at,
       (SELECT slice FROM slices WHERE job = $3 AND slice <> $4::jsonb) AS former_slice,
       (SELECT CASE WHEN job = $3 THEN $5::json ELSE definition -> 'target' -> 'slice' END
          FROM slices
          JOIN siltline.jobs ON name = job
         WHERE slice = '{}' AND $4::jsonb <> '{}'
           AND (job = $3 OR 'loads ' || lower($1 || '.' || $2) = ANY (ties))) AS heir,
       (SELECT json_agg(json_build_object(
                   'id', erasure.id, 'extent', extent, 'slice', slices.slice,
                   'is_own', (slices.id = own.id OR slices.id IS NULL) IS TRUE) ORDER BY erasure.id)
          FROM siltline.erasures AS erasure
          LEFT JOIN slices ON slices.id = ANY (target_ids)
         WHERE erasure.job = $3 OR slices.id IS NOT NULL) AS erasures
  FROM (SELECT coalesce(max(highest_key), 0) AS highest_key,
               bool_or(layout IS NOT NULL) IS TRUE AS is_loaded,
               bool_or(job <> $3 AND slice NOT IN ('{}', $4::jsonb)) IS TRUE AS is_shared,
               bool_or(slice <> $4::jsonb AND job IS DISTINCT FROM $3 AND layout ->> 'versioned' = 'true') IS TRUE
                   AS others_are_versioned,
               json_agg(slice) FILTER (WHERE slice - ARRAY(SELECT jsonb_object_keys($4::jsonb)) <> '{}') AS finer
          FROM slices) AS whole
  LEFT JOIN (SELECT id, turn FROM slices ORDER BY id LIMIT 1) AS first ON true
  LEFT JOIN (SELECT * FROM slices WHERE slice = $4::jsonb OR job = $3 ORDER BY slice = $4::jsonb DESC LIMIT 1) AS own ON true
