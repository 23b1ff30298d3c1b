-- Jobs whose slices differ share a table, and each slice is a target of its own. The table's turns, journal and
-- followers are kept under its first target.
ALTER TABLE siltline.targets
    ADD slice jsonb NOT NULL DEFAULT '{}',
    DROP CONSTRAINT targets_pkey,
    ADD PRIMARY KEY (schema_name, table_name, slice);

CREATE FUNCTION siltline.first_target(of_schema text, of_table text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM siltline.targets WHERE (schema_name, table_name) = (of_schema, of_table) ORDER BY id + 0 LIMIT 1);
END
$$;
