-- Over leister_views, leister_columns and leister_types. A table of pg_catalog that is not here has no rows.

CREATE VIEW "pg_catalog.pg_namespace" AS
SELECT * FROM (VALUES (11, 'pg_catalog', 10), (2200, 'public', 10)) t (oid, nspname, nspowner);

CREATE VIEW "pg_catalog.pg_database" AS
SELECT 1 AS oid, 'leister' AS datname, 10 AS datdba, 6 AS encoding, false AS datistemplate, true AS datallowconn;

-- Many clients list only tables, so a materialized view is one.
CREATE VIEW "pg_catalog.pg_class" AS
SELECT oid, name AS relname, 2200 AS relnamespace, CASE kind WHEN 'view' THEN 'v' ELSE 'r' END AS relkind,
    10 AS relowner, 0 AS relam, 0 AS relchecks, 0 AS reltablespace, 0 AS reloftype, 0 AS reltoastrelid,
    false AS relhasindex, false AS relhasrules, false AS relhastriggers, false AS relhassubclass,
    false AS relrowsecurity, false AS relforcerowsecurity, false AS relispartition,
    'p' AS relpersistence, 'd' AS relreplident, -1 AS reltuples
FROM pg_catalog.leister_views;

CREATE VIEW "pg_catalog.pg_attribute" AS
SELECT c.view AS attrelid, c.name AS attname, c.number AS attnum, c.type_oid AS atttypid, c.modifier AS atttypmod,
    t.size AS attlen, c.base || c.suffix AS atttypname, false AS attnotnull, false AS attisdropped,
    false AS atthasdef, '' AS attidentity, '' AS attgenerated, 0 AS attcollation
FROM pg_catalog.leister_columns c JOIN pg_catalog.leister_types t ON c.type_oid = t.oid;

CREATE VIEW "pg_catalog.pg_type" AS
SELECT oid, name AS typname, 11 AS typnamespace, size AS typlen, 'b' AS typtype, item AS typelem,
    array_oid AS typarray, ',' AS typdelim, 0 AS typbasetype, -1 AS typtypmod, 0 AS typrelid, false AS typnotnull,
    CASE item WHEN 0 THEN name || 'in' ELSE 'array_in' END AS typinput
FROM pg_catalog.leister_types;

-- These are empty too, but clients join them from the left.
CREATE VIEW "pg_catalog.pg_am" AS SELECT 0 AS oid, '' AS amname WHERE false;
CREATE VIEW "pg_catalog.pg_attrdef" AS SELECT 0 AS adrelid, 0 AS adnum, '' AS adbin WHERE false;
CREATE VIEW "pg_catalog.pg_description" AS
SELECT 0 AS objoid, 0 AS classoid, 0 AS objsubid, '' AS description WHERE false;

CREATE VIEW "pg_catalog.pg_tables" AS
SELECT 'public' AS schemaname, name AS tablename, 'leister' AS tableowner
FROM pg_catalog.leister_views WHERE kind <> 'view';

CREATE VIEW "pg_catalog.pg_views" AS
SELECT 'public' AS schemaname, name AS viewname, 'leister' AS viewowner
FROM pg_catalog.leister_views WHERE kind = 'view';

CREATE VIEW "information_schema.schemata" AS
SELECT 'leister' AS catalog_name, nspname AS schema_name FROM pg_catalog.pg_namespace;

CREATE VIEW "information_schema.tables" AS
SELECT 'leister' AS table_catalog, 'public' AS table_schema, name AS table_name,
    CASE kind WHEN 'view' THEN 'VIEW' ELSE 'BASE TABLE' END AS table_type, 'NO' AS is_insertable_into
FROM pg_catalog.leister_views;

CREATE VIEW "information_schema.columns" AS
SELECT 'leister' AS table_catalog, 'public' AS table_schema, v.name AS table_name, c.name AS column_name,
    c.number AS ordinal_position, CAST(NULL AS VARCHAR) AS column_default, 'YES' AS is_nullable,
    CASE c.suffix WHEN '[]' THEN 'ARRAY' ELSE c.base END AS data_type,
    CAST(NULL AS BIGINT) AS character_maximum_length,
    CASE c.base WHEN 'numeric' THEN NULLIF(c.modifier, -1) / 65536 END AS numeric_precision,
    CASE c.base WHEN 'numeric' THEN (NULLIF(c.modifier, -1) - 4) % 65536 END AS numeric_scale,
    t.name AS udt_name
FROM pg_catalog.leister_columns c
JOIN pg_catalog.leister_views v ON c.view = v.oid
JOIN pg_catalog.leister_types t ON c.type_oid = t.oid;
