-- As SQLite's format 9, whose migration says what each column is for.

CREATE TABLE changes (
  number bigint NOT NULL,
  position bigint NOT NULL,
  events bytea NOT NULL,
  changed_rows bytea NOT NULL,
  PRIMARY KEY (number)
);
-- Compressing them would lengthen the time for which the writers' lock is held.
ALTER TABLE changes ALTER events SET STORAGE EXTERNAL, ALTER changed_rows SET STORAGE EXTERNAL;

-- This changes the hash of the cluster's row. What its digest was wrong by is carried over, so that damage stays seen.
UPDATE digests SET digest = digest # (SELECT coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM cluster r)
  WHERE name = 'cluster';
ALTER TABLE cluster ADD COLUMN last_bucket bigint NOT NULL DEFAULT 0, ADD COLUMN last_pool bigint NOT NULL DEFAULT 0,
  ADD COLUMN last_tenant bigint NOT NULL DEFAULT 0;
UPDATE digests SET digest = digest # (SELECT coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM cluster r)
  WHERE name = 'cluster';
UPDATE cluster SET
  last_bucket = greatest(0, (SELECT max(id) FROM buckets), (SELECT seq FROM sequences WHERE name = 'buckets')),
  last_pool = greatest(0, (SELECT max(id) FROM pools), (SELECT seq FROM sequences WHERE name = 'pools')),
  last_tenant = greatest(0, (SELECT max(id) FROM tenants), (SELECT seq FROM sequences WHERE name = 'tenants'));

DROP FUNCTION next_id, count_amendment, move_extent, iif, crowfly.min(bigint, bigint) CASCADE;
DROP TABLE sequences;
DELETE FROM digests WHERE name = 'sequences';
