-- Versions, locks, tags and buckets' settings.

ALTER TABLE buckets ADD COLUMN region TEXT NOT NULL DEFAULT '';       -- empty for the gateway's
ALTER TABLE buckets ADD COLUMN versioning INTEGER NOT NULL DEFAULT 0;  -- 0 never enabled, 1 enabled, 2 suspended
ALTER TABLE buckets ADD COLUMN object_lock INTEGER NOT NULL DEFAULT 0;
ALTER TABLE buckets ADD COLUMN default_retention BLOB NOT NULL DEFAULT x'';
ALTER TABLE buckets ADD COLUMN has_lifecycle INTEGER NOT NULL DEFAULT 0;

-- Apart from the bucket's row, which each write rewrites.
CREATE TABLE bucket_settings (
  bucket INTEGER NOT NULL,
  name TEXT NOT NULL,
  value BLOB NOT NULL,
  PRIMARY KEY (bucket, name)
) STRICT;

-- `objects` has a key's current version, unless that is a delete marker. `version` is 0, or the same as `row`.
ALTER TABLE objects ADD COLUMN tags BLOB NOT NULL DEFAULT x'';
ALTER TABLE objects ADD COLUMN lock BLOB NOT NULL DEFAULT x'';

-- Every other version, so that a listing of objects never steps over one. A later version has a higher row.
CREATE TABLE history (
  bucket INTEGER NOT NULL,
  key BLOB NOT NULL,
  row INTEGER NOT NULL,
  version INTEGER NOT NULL,
  size INTEGER NOT NULL,
  etag TEXT NOT NULL,  -- empty for a delete marker
  modified_at INTEGER NOT NULL,
  checksum BLOB NOT NULL,
  parts INTEGER NOT NULL,
  upload TEXT NOT NULL,
  attributes BLOB NOT NULL,
  tags BLOB NOT NULL,
  lock BLOB NOT NULL,
  PRIMARY KEY (bucket, key, row DESC)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX null_versions ON history (bucket, key) WHERE version = 0;

ALTER TABLE uploads ADD COLUMN tags BLOB NOT NULL DEFAULT x'';
ALTER TABLE uploads ADD COLUMN lock BLOB NOT NULL DEFAULT x'';

ALTER TABLE reservations ADD COLUMN version INTEGER;  -- that its commit made, in a bucket with versions
