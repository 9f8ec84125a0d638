-- Redundancy and repair. A `scheme` is how segments are made; it is empty for no redundancy.

ALTER TABLE cluster ADD COLUMN redundancy TEXT NOT NULL DEFAULT 'none';
ALTER TABLE cluster ADD COLUMN scheme BLOB NOT NULL DEFAULT x'';
ALTER TABLE cluster ADD COLUMN scrub_began_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cluster ADD COLUMN scrubbed_to BLOB;  -- a blob; NULL between scrubs
UPDATE cluster SET scrub_began_at = unixepoch() * 1000;

ALTER TABLE devices ADD COLUMN paths TEXT NOT NULL DEFAULT '';  -- a line for each; none once it is abandoned
ALTER TABLE devices ADD COLUMN draining INTEGER NOT NULL DEFAULT 0;
UPDATE devices SET paths = last_path;

ALTER TABLE buckets ADD COLUMN redundancy TEXT NOT NULL DEFAULT '';  -- empty for the cluster's
ALTER TABLE buckets ADD COLUMN scheme BLOB NOT NULL DEFAULT x'';
ALTER TABLE buckets ADD COLUMN raised INTEGER NOT NULL DEFAULT 0;    -- it may hold blobs with less than `scheme`

ALTER TABLE reservations ADD COLUMN scheme BLOB NOT NULL DEFAULT x'';
ALTER TABLE blobs ADD COLUMN scheme BLOB NOT NULL DEFAULT x'';  -- which each of its segments meets

CREATE INDEX pieces_by_blob ON pieces (blob);

-- Blobs that need work which no device's state shows.
CREATE TABLE repairs (
  blob BLOB PRIMARY KEY,
  scheme BLOB NOT NULL,      -- that it must be raised to
  suspect INTEGER NOT NULL,  -- a reader found damage
  state INTEGER NOT NULL     -- 0 not yet tried, 1 to be tried again, 2 some of it cannot be read
) STRICT, WITHOUT ROWID;
CREATE INDEX repairs_by_state ON repairs (state);
