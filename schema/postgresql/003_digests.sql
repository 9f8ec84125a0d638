-- The server takes a zeroed page for an empty one, and without data_checksums it sees no changed byte. So triggers keep
-- the exclusive-or of the hashes of each table's rows, which a reader of the whole table can compare.
-- It is no part of a snapshot.
CREATE TABLE digests (
  name name PRIMARY KEY,
  digest bigint NOT NULL
) WITH (fillfactor = 10);

CREATE FUNCTION update_digest() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF TG_OP = 'INSERT' THEN
    UPDATE crowfly.digests SET digest = digest # change
    FROM (SELECT bit_xor(hash_record_extended(r, 0)) change FROM new_rows r) c WHERE name = TG_TABLE_NAME AND change != 0;
  ELSIF TG_OP = 'DELETE' THEN
    UPDATE crowfly.digests SET digest = digest # change
    FROM (SELECT bit_xor(hash_record_extended(r, 0)) change FROM old_rows r) c WHERE name = TG_TABLE_NAME AND change != 0;
  ELSIF TG_OP = 'UPDATE' THEN
    UPDATE crowfly.digests SET digest = digest # change
    FROM (SELECT bit_xor(hash_record_extended(r, 0)) change FROM (TABLE old_rows UNION ALL TABLE new_rows) r) c
    WHERE name = TG_TABLE_NAME AND change != 0;
  ELSE
    UPDATE crowfly.digests SET digest = 0 WHERE name = TG_TABLE_NAME;
  END IF;
  RETURN NULL;
END $$;

-- A migration calls it for each table that it adds, or whose columns it changes.
CREATE PROCEDURE keep_digest(of_table name) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format($sql$
    CREATE OR REPLACE TRIGGER digest_insert AFTER INSERT ON %1$I REFERENCING NEW TABLE new_rows
      EXECUTE FUNCTION update_digest();
    CREATE OR REPLACE TRIGGER digest_delete AFTER DELETE ON %1$I REFERENCING OLD TABLE old_rows
      EXECUTE FUNCTION update_digest();
    CREATE OR REPLACE TRIGGER digest_update AFTER UPDATE ON %1$I REFERENCING OLD TABLE old_rows NEW TABLE new_rows
      EXECUTE FUNCTION update_digest();
    CREATE OR REPLACE TRIGGER digest_truncate AFTER TRUNCATE ON %1$I EXECUTE FUNCTION update_digest();
    DELETE FROM digests WHERE name = %1$L;
    INSERT INTO digests SELECT %1$L, coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM %1$I r
  $sql$, of_table);
END $$;

-- Left out: the extents and retirements, which are checked against each other and the blobs; and what lasts only
-- for a lease or a gateway's run.
DO $$
DECLARE
  one name;
BEGIN
  FOR one IN SELECT relname FROM pg_class WHERE relnamespace = 'crowfly'::regnamespace AND relkind = 'r' AND relname NOT IN
      ('digests', 'extents', 'retirements', 'reclaimed', 'reservations', 'feed', 'sharing', 'gateways', 'arenas') LOOP
    CALL keep_digest(one);
  END LOOP;
END $$;
