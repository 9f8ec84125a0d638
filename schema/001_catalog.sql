-- Times are milliseconds since 1970 (UTC). docs/formats.md describes the BLOB columns' forms.

CREATE TABLE cluster (
  id BLOB NOT NULL,
  epoch INTEGER NOT NULL DEFAULT 0,
  longest_lease_ms INTEGER NOT NULL DEFAULT 0,  -- that may be outstanding
  last_device INTEGER NOT NULL DEFAULT 0,
  last_row INTEGER NOT NULL DEFAULT 0,
  last_ticket INTEGER NOT NULL DEFAULT 0,
  feed INTEGER NOT NULL DEFAULT 0,              -- the latest change
  feed_floor INTEGER NOT NULL DEFAULT 0         -- changes up to this are forgotten
) STRICT;
INSERT INTO cluster (id) VALUES (randomblob(16));

CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  pool INTEGER NOT NULL DEFAULT 0,
  jbof TEXT NOT NULL,
  blocks INTEGER NOT NULL,
  last_path TEXT NOT NULL,
  labelled_epoch INTEGER NOT NULL DEFAULT 0  -- its labels have at least this
) STRICT;

-- Partitions each device between its labels.
CREATE TABLE extents (
  device INTEGER NOT NULL,
  first_block INTEGER NOT NULL,
  blocks INTEGER NOT NULL CHECK (blocks > 0),
  -- Not IN (...), for which SQLite would build a table at every write.
  state TEXT NOT NULL
    CHECK (state = 'free' OR state = 'reserved' OR state = 'live' OR state = 'retired' OR state = 'quarantined'),
  owner BLOB NOT NULL,  -- empty if free; a blob if live or retired; otherwise a reservation
  PRIMARY KEY (device, first_block)
) STRICT, WITHOUT ROWID;
CREATE INDEX free_extents ON extents (device, blocks) WHERE state = 'free';
CREATE INDEX reserved_extents ON extents (owner) WHERE state = 'reserved';
CREATE INDEX quarantined_extents ON extents (owner) WHERE state = 'quarantined';
CREATE INDEX retired_extents ON extents (device, blocks) WHERE state = 'retired';

-- A client's reservation has the id of the blob that it will become. A gateway's is an arena, and has no bucket.
CREATE TABLE reservations (
  id BLOB PRIMARY KEY,
  access_key TEXT NOT NULL DEFAULT '',
  bucket INTEGER,
  key BLOB NOT NULL DEFAULT x'',
  upload TEXT NOT NULL DEFAULT '',
  part_number INTEGER NOT NULL DEFAULT 0,
  bytes INTEGER NOT NULL DEFAULT 0,
  shards INTEGER NOT NULL DEFAULT 0,
  renewals INTEGER NOT NULL DEFAULT 0,
  ended_at INTEGER,
  etag TEXT,  -- set if it ended in a commit
  quarantined INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX reservations_by_end ON reservations (quarantined, ended_at);

CREATE TABLE controllers (
  reservation BLOB NOT NULL,
  device INTEGER NOT NULL,
  path TEXT NOT NULL,
  host_nqn TEXT NOT NULL,
  id INTEGER NOT NULL,
  PRIMARY KEY (reservation, device, path, host_nqn, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE blobs (
  id BLOB PRIMARY KEY,
  refs INTEGER NOT NULL CHECK (refs > 0),  -- rows of pieces
  generation INTEGER NOT NULL,
  placement BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE retirements (
  ticket INTEGER PRIMARY KEY,
  blob BLOB NOT NULL,
  generation INTEGER NOT NULL,
  retired_at INTEGER NOT NULL,
  placement BLOB NOT NULL,
  UNIQUE (blob, generation)
) STRICT;

CREATE TABLE buckets (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT NOT NULL UNIQUE,
  tenant INTEGER NOT NULL DEFAULT 0,
  created_at INTEGER NOT NULL,
  objects INTEGER NOT NULL DEFAULT 0,
  bytes INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE objects (
  bucket INTEGER NOT NULL,
  key BLOB NOT NULL,
  version INTEGER NOT NULL DEFAULT 0,  -- 0 is S3's null version
  row INTEGER NOT NULL,
  size INTEGER NOT NULL,
  etag TEXT NOT NULL,
  modified_at INTEGER NOT NULL,
  checksum BLOB NOT NULL,
  parts INTEGER NOT NULL,
  upload TEXT NOT NULL,                -- that made it, so that a Complete can be retried
  attributes BLOB NOT NULL,
  PRIMARY KEY (bucket, key, version)
) STRICT, WITHOUT ROWID;

-- The bytes of a row, which is an object or an uploaded part.
CREATE TABLE pieces (
  row INTEGER NOT NULL,
  object_end INTEGER NOT NULL,
  length INTEGER NOT NULL CHECK (length > 0),
  blob BLOB NOT NULL,
  blob_offset INTEGER NOT NULL,
  PRIMARY KEY (row, object_end)
) STRICT, WITHOUT ROWID;

-- Where a multipart object's parts lie, counted from 1.
CREATE TABLE object_parts (
  row INTEGER NOT NULL,
  position INTEGER NOT NULL,
  number INTEGER NOT NULL,  -- as uploaded
  object_offset INTEGER NOT NULL,
  size INTEGER NOT NULL,
  checksum BLOB NOT NULL,
  PRIMARY KEY (row, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE uploads (
  bucket INTEGER NOT NULL,
  key BLOB NOT NULL,
  id TEXT NOT NULL,
  initiated_at INTEGER NOT NULL,
  algorithm INTEGER NOT NULL,  -- 0 for none
  composite INTEGER NOT NULL,
  attributes BLOB NOT NULL,
  PRIMARY KEY (bucket, key, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE parts (
  upload TEXT NOT NULL,
  number INTEGER NOT NULL,
  row INTEGER NOT NULL,
  size INTEGER NOT NULL,
  etag TEXT NOT NULL,
  modified_at INTEGER NOT NULL,
  checksum BLOB NOT NULL,
  PRIMARY KEY (upload, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE feed (
  number INTEGER PRIMARY KEY,
  bucket INTEGER NOT NULL,
  row INTEGER NOT NULL
) STRICT;
