-- These read the catalogs themselves, as the functions and views over them wait for locks on tables.
-- Each `version` has the `xmin` of its rows, so that a change shows even if it has been undone.

PREPARE publication AS
SELECT concat_ws(' ', oid, xmin, (
        -- A query of any table may go through these. Users' own have the ids from 16384 on.
        SELECT concat(count(*), ' ', sum(xmin::text::bigint)) FROM (
            SELECT xmin FROM pg_proc WHERE oid >= 16384 AND NOT pg_is_other_temp_schema(pronamespace)
            UNION ALL
            -- Not the row of a materialized view, which each refresh changes.
            SELECT unnest(ARRAY[rule.xmin, CASE relkind WHEN 'v' THEN c.xmin END])
            FROM pg_rewrite rule JOIN pg_class c ON c.oid = ev_class
            WHERE rule.oid >= 16384 AND relpersistence <> 't'
            UNION ALL
            SELECT policy.xmin FROM pg_policy policy JOIN pg_class c ON c.oid = polrelid
            WHERE policy.oid >= 16384 AND relpersistence <> 't'
        ) definitions
    )) AS version,
    pubinsert AND pubupdate AND pubdelete AND pubtruncate
FROM pg_publication WHERE pubname = {publication};

-- Each table that was asked for, and every partition and child under it.
PREPARE members AS
WITH RECURSIVE tree (place, oid, link) AS (
    SELECT place, oid, NULL::text FROM ({roots}) roots
    UNION ALL
    SELECT place, inhrelid, concat(i.xmin, inhdetachpending)
    FROM tree JOIN pg_inherits i ON inhparent = tree.oid
)
SELECT place, c.oid, c.oid::regclass, relkind, relpersistence, relreplident = 'f',
    (
        SELECT string_agg(attname, chr(31) ORDER BY attnum)
        FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])
        WHERE indrelid = c.oid AND indisvalid AND indimmediate
            AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
    ) AS identity,
    lineage.*,
    concat_ws(' ', c.xmin, relfilenode, link, CASE WHEN relhassubclass THEN
        -- A child that has come and gone leaves no row, only this count.
        pg_stat_get_tuples_deleted('pg_inherits'::regclass)
    END) AS version
FROM tree JOIN pg_class c USING (oid), LATERAL (
    -- A partition is published with any table above it, and may be streamed under that one's name.
    WITH RECURSIVE up (oid, namespace, is_partition) AS (
        SELECT c.oid, c.relnamespace, c.relispartition
        UNION ALL
        SELECT parent.oid, parent.relnamespace, parent.relispartition
        FROM up JOIN pg_inherits ON inhrelid = up.oid JOIN pg_class parent ON parent.oid = inhparent
        WHERE is_partition
    )
    SELECT string_agg(up.oid::text, ' ' ORDER BY up.oid) AS streamed_as,
        bool_or(puballtables OR r.oid IS NOT NULL OR n.oid IS NOT NULL) AS is_published,
        max(prrelid::regclass::text) FILTER (WHERE prqual IS NOT NULL) AS filtered,
        string_agg(concat(r.oid, '/', n.oid), ' ' ORDER BY up.oid) AS version
    FROM up
    LEFT JOIN pg_publication p ON pubname = {publication}
    LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = up.oid
    LEFT JOIN pg_publication_namespace n ON pnpubid = p.oid AND pnnspid = namespace
) lineage
ORDER BY place, link IS NOT NULL, c.oid;

-- A domain has the output function of its base type.
PREPARE columns AS
SELECT place, attname, format_type(atttypid, NULL),
    (SELECT proname FROM pg_type t JOIN pg_proc p ON p.oid = typoutput WHERE t.oid = atttypid),
    (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = attcollation),
    attgenerated <> '',
    concat(a.xmin, ' ', (
        -- An enum can be inside arrays and domains.
        WITH RECURSIVE inside (oid) AS (
            SELECT atttypid
            UNION
            SELECT greatest(typelem, typbasetype) FROM inside JOIN pg_type USING (oid)
        )
        SELECT sum(e.xmin::text::bigint) FROM inside JOIN pg_enum e ON enumtypid = inside.oid
    )) AS version
FROM ({roots}) roots JOIN pg_attribute a ON attrelid = roots.oid
WHERE attnum > 0 AND NOT attisdropped
ORDER BY place, attrelid, attnum
