-- Cache buckets, which evict their least recently used objects.

ALTER TABLE buckets ADD COLUMN cache_bytes INTEGER NOT NULL DEFAULT 0;  -- its size; 0 for an ordinary bucket
ALTER TABLE buckets ADD COLUMN cache_clock INTEGER NOT NULL DEFAULT 0;  -- each write advances it
ALTER TABLE buckets ADD COLUMN evictions INTEGER NOT NULL DEFAULT 0;
CREATE INDEX cache_buckets ON buckets (id) WHERE cache_bytes > 0;

-- One for each object of a cache bucket, and each uploaded part.
CREATE TABLE cache_entries (
  row INTEGER PRIMARY KEY,
  bucket INTEGER NOT NULL,
  used INTEGER NOT NULL,  -- on the bucket's clock
  size INTEGER NOT NULL,
  key BLOB NOT NULL,
  upload TEXT NOT NULL    -- empty for an object
) STRICT;
CREATE INDEX cache_entries_by_use ON cache_entries (bucket, used);
