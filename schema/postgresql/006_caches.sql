-- As SQLite's format 11, whose migration says what each column is for.

-- What the digest was wrong by is carried over, so that damage stays seen.
UPDATE digests SET digest = digest # (SELECT coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM buckets r)
  WHERE name = 'buckets';
ALTER TABLE buckets ADD COLUMN cache_bytes bigint NOT NULL DEFAULT 0, ADD COLUMN cache_clock bigint NOT NULL DEFAULT 0,
  ADD COLUMN evictions bigint NOT NULL DEFAULT 0;
UPDATE digests SET digest = digest # (SELECT coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM buckets r)
  WHERE name = 'buckets';
CREATE INDEX cache_buckets ON buckets (id) WHERE cache_bytes > 0;

CREATE TABLE cache_entries (
  row bigint NOT NULL,
  bucket bigint NOT NULL,
  used bigint NOT NULL,
  size bigint NOT NULL,
  key bytea NOT NULL,
  upload bytea NOT NULL,
  PRIMARY KEY (row)
);
CREATE INDEX cache_entries_by_use ON cache_entries (bucket, used);
CALL keep_digest('cache_entries');
