-- The catalog in PostgreSQL. Its tables are those of SQLite's format 6, whose migrations say what each column is for.
-- Text is bytea too: it then sorts by its bytes and may hold any, whatever the database's encoding and locale.

CREATE FUNCTION iif(boolean, anycompatible, anycompatible) RETURNS anycompatible LANGUAGE sql IMMUTABLE
  AS 'SELECT CASE WHEN $1 THEN $2 ELSE $3 END';
-- As in SQLite, these are NULL if either number is.
CREATE FUNCTION max(bigint, bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT int8larger($1, $2)';
CREATE FUNCTION min(bigint, bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT int8smaller($1, $2)';
CREATE FUNCTION now_ms() RETURNS bigint LANGUAGE sql AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint';

-- Ids that are never used again. Rows, unlike sequences, are part of a snapshot.
CREATE TABLE sequences (
  name bytea PRIMARY KEY,
  seq bigint NOT NULL
);
CREATE FUNCTION next_id(bytea) RETURNS bigint LANGUAGE sql AS
  'INSERT INTO sequences VALUES ($1, 1) ON CONFLICT (name) DO UPDATE SET seq = sequences.seq + 1 RETURNING seq';

CREATE TABLE cluster (
  id bytea NOT NULL,
  epoch bigint NOT NULL DEFAULT 0,
  longest_lease_ms bigint NOT NULL DEFAULT 0,
  last_device bigint NOT NULL DEFAULT 0,
  last_row bigint NOT NULL DEFAULT 0,
  last_ticket bigint NOT NULL DEFAULT 0,
  feed bigint NOT NULL DEFAULT 0,
  feed_floor bigint NOT NULL DEFAULT 0,
  redundancy bytea NOT NULL DEFAULT 'none',
  scheme bytea NOT NULL DEFAULT '',
  scrub_began_at bigint NOT NULL DEFAULT 0,
  scrubbed_to bytea,
  master_key_id bytea NOT NULL DEFAULT '',
  last_snapshot bigint NOT NULL DEFAULT 0,
  snapshot_at bigint NOT NULL DEFAULT 0,
  kept_after bigint,
  amendments bigint NOT NULL DEFAULT 0,
  awaits_writers bigint NOT NULL DEFAULT 0,
  awaits_leases bigint NOT NULL DEFAULT 0
);

CREATE TABLE devices (
  id bigint NOT NULL,
  pool bigint NOT NULL DEFAULT 0,
  jbof bytea NOT NULL,
  blocks bigint NOT NULL,
  last_path bytea NOT NULL,
  labelled_epoch bigint NOT NULL DEFAULT 0,
  paths bytea NOT NULL DEFAULT '',
  draining bigint NOT NULL DEFAULT 0,
  free_blocks bigint NOT NULL DEFAULT 0,
  remembered bigint NOT NULL DEFAULT 0,
  filling bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id)
);

CREATE TABLE extents (
  device bigint NOT NULL,
  first_block bigint NOT NULL,
  blocks bigint NOT NULL,
  state bytea NOT NULL,
  owner bytea NOT NULL,
  PRIMARY KEY (device, first_block),
  CHECK (blocks > 0)
);
-- Two where SQLite has four, since each condition is compiled again by every statement that writes.
CREATE INDEX spare_extents ON extents (state, device, blocks) WHERE state IN ('free', 'retired');
CREATE INDEX held_extents ON extents (state, owner, device) WHERE state IN ('reserved', 'quarantined');

CREATE TABLE reservations (
  id bytea NOT NULL,
  access_key bytea NOT NULL DEFAULT '',
  bucket bigint,
  key bytea NOT NULL DEFAULT '',
  upload bytea NOT NULL DEFAULT '',
  part_number bigint NOT NULL DEFAULT 0,
  bytes bigint NOT NULL DEFAULT 0,
  shards bigint NOT NULL DEFAULT 0,
  renewals bigint NOT NULL DEFAULT 0,
  ended_at bigint,
  etag bytea,
  quarantined bigint NOT NULL DEFAULT 0,
  version bigint,
  scheme bytea NOT NULL DEFAULT '',
  encrypted bigint NOT NULL DEFAULT 0,
  charged_bytes bigint NOT NULL DEFAULT 0,
  charged_objects bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id)
);
CREATE INDEX reservations_by_end ON reservations (quarantined, ended_at);

CREATE TABLE controllers (
  reservation bytea NOT NULL,
  device bigint NOT NULL,
  path bytea NOT NULL,
  host_nqn bytea NOT NULL,
  id bigint NOT NULL,
  PRIMARY KEY (reservation, device, path, host_nqn, id)
);

CREATE TABLE blobs (
  id bytea NOT NULL,
  refs bigint NOT NULL,
  generation bigint NOT NULL,
  placement bytea NOT NULL,
  scheme bytea NOT NULL DEFAULT '',
  pool bigint NOT NULL DEFAULT 0,
  data_key bytea NOT NULL DEFAULT '',
  PRIMARY KEY (id),
  CHECK (refs > 0)
);

CREATE TABLE retirements (
  ticket bigint NOT NULL,
  blob bytea NOT NULL,
  generation bigint NOT NULL,
  retired_at bigint NOT NULL,
  placement bytea NOT NULL,
  PRIMARY KEY (ticket),
  UNIQUE (blob, generation)
);

CREATE TABLE buckets (
  id bigint NOT NULL DEFAULT next_id('buckets'),
  name bytea NOT NULL,
  tenant bigint NOT NULL DEFAULT 0,
  created_at bigint NOT NULL,
  objects bigint NOT NULL DEFAULT 0,
  bytes bigint NOT NULL DEFAULT 0,
  region bytea NOT NULL DEFAULT '',
  versioning bigint NOT NULL DEFAULT 0,
  object_lock bigint NOT NULL DEFAULT 0,
  default_retention bytea NOT NULL DEFAULT '',
  has_lifecycle bigint NOT NULL DEFAULT 0,
  redundancy bytea NOT NULL DEFAULT '',
  scheme bytea NOT NULL DEFAULT '',
  raised bigint NOT NULL DEFAULT 0,
  pool bigint NOT NULL DEFAULT 0,
  quota_bytes bigint NOT NULL DEFAULT 9223372036854775807,
  quota_objects bigint NOT NULL DEFAULT 9223372036854775807,
  pending_bytes bigint NOT NULL DEFAULT 0,
  pending_objects bigint NOT NULL DEFAULT 0,
  policy_feed bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id),
  UNIQUE (name)
);
CREATE INDEX buckets_by_tenant ON buckets (tenant, name);

CREATE TABLE objects (
  bucket bigint NOT NULL,
  key bytea NOT NULL,
  version bigint NOT NULL DEFAULT 0,
  row bigint NOT NULL,
  size bigint NOT NULL,
  etag bytea NOT NULL,
  modified_at bigint NOT NULL,
  checksum bytea NOT NULL,
  parts bigint NOT NULL,
  upload bytea NOT NULL,
  attributes bytea NOT NULL,
  tags bytea NOT NULL DEFAULT '',
  lock bytea NOT NULL DEFAULT '',
  encryption bytea NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX objects_in_order ON objects (bucket, key, row DESC);

CREATE TABLE pieces (
  row bigint NOT NULL,
  object_end bigint NOT NULL,
  length bigint NOT NULL,
  blob bytea NOT NULL,
  blob_offset bigint NOT NULL,
  PRIMARY KEY (row, object_end),
  CHECK (length > 0)
);
CREATE INDEX pieces_by_blob ON pieces (blob);

CREATE TABLE object_parts (
  row bigint NOT NULL,
  position bigint NOT NULL,
  number bigint NOT NULL,
  object_offset bigint NOT NULL,
  size bigint NOT NULL,
  checksum bytea NOT NULL,
  PRIMARY KEY (row, position)
);

CREATE TABLE uploads (
  bucket bigint NOT NULL,
  key bytea NOT NULL,
  id bytea NOT NULL,
  initiated_at bigint NOT NULL,
  algorithm bigint NOT NULL,
  composite bigint NOT NULL,
  attributes bytea NOT NULL,
  tags bytea NOT NULL DEFAULT '',
  lock bytea NOT NULL DEFAULT '',
  encryption bytea NOT NULL DEFAULT '',
  PRIMARY KEY (bucket, key, id)
);

CREATE TABLE parts (
  upload bytea NOT NULL,
  number bigint NOT NULL,
  row bigint NOT NULL,
  size bigint NOT NULL,
  etag bytea NOT NULL,
  modified_at bigint NOT NULL,
  checksum bytea NOT NULL,
  PRIMARY KEY (upload, number)
);

CREATE TABLE feed (
  number bigint NOT NULL,
  bucket bigint NOT NULL,
  row bigint NOT NULL,
  PRIMARY KEY (number)
);

CREATE TABLE bucket_settings (
  bucket bigint NOT NULL,
  name bytea NOT NULL,
  value bytea NOT NULL,
  PRIMARY KEY (bucket, name)
);

CREATE TABLE history (
  bucket bigint NOT NULL,
  key bytea NOT NULL,
  row bigint NOT NULL,
  version bigint NOT NULL,
  size bigint NOT NULL,
  etag bytea NOT NULL,
  modified_at bigint NOT NULL,
  checksum bytea NOT NULL,
  parts bigint NOT NULL,
  upload bytea NOT NULL,
  attributes bytea NOT NULL,
  tags bytea NOT NULL,
  lock bytea NOT NULL,
  encryption bytea NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX history_in_order ON history (bucket, key, row DESC);
CREATE UNIQUE INDEX null_versions ON history (bucket, key) WHERE version = 0;

CREATE TABLE repairs (
  blob bytea NOT NULL,
  scheme bytea NOT NULL,
  suspect bigint NOT NULL,
  state bigint NOT NULL,
  PRIMARY KEY (blob)
);
CREATE INDEX repairs_by_state ON repairs (state);

CREATE TABLE snapshots (
  number bigint NOT NULL,
  blob bytea NOT NULL,
  taken_at bigint NOT NULL,
  ticket bigint NOT NULL,
  changes bigint NOT NULL,
  settled bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (number)
);

CREATE TABLE reclaimed (
  device bigint NOT NULL,
  first_block bigint NOT NULL,
  end_block bigint NOT NULL,
  PRIMARY KEY (device, first_block)
);

CREATE TABLE pools (
  id bigint NOT NULL DEFAULT next_id('pools'),
  name bytea NOT NULL,
  scheme bytea NOT NULL DEFAULT '',
  PRIMARY KEY (id),
  UNIQUE (name)
);

CREATE TABLE pool_jbofs (
  jbof bytea NOT NULL,
  pool bigint NOT NULL,
  PRIMARY KEY (jbof)
);

CREATE TABLE tenants (
  id bigint NOT NULL DEFAULT next_id('tenants'),
  name bytea NOT NULL,
  parent bigint,
  pool bigint NOT NULL DEFAULT 0,
  priority bigint NOT NULL DEFAULT 16,
  quota_bytes bigint NOT NULL DEFAULT 9223372036854775807,
  quota_objects bigint NOT NULL DEFAULT 9223372036854775807,
  bytes bigint NOT NULL DEFAULT 0,
  objects bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (id),
  UNIQUE (name)
);
CREATE INDEX subtenants ON tenants (parent, priority);

CREATE TABLE access_keys (
  id bytea NOT NULL,
  tenant bigint NOT NULL,
  secret bytea NOT NULL,
  old_secret bytea NOT NULL,
  old_until bigint NOT NULL,
  admin bigint NOT NULL,
  direct bigint NOT NULL,
  created_at bigint NOT NULL,
  expires_at bigint NOT NULL,
  policy bytea NOT NULL,
  note bytea NOT NULL,
  policy_feed bigint NOT NULL,
  PRIMARY KEY (id)
);
CREATE INDEX keys_by_tenant ON access_keys (tenant, id);

CREATE TABLE wrapping_keys (
  id bigint NOT NULL,
  master_key_id bytea NOT NULL,
  sealed bytea NOT NULL,
  PRIMARY KEY (id)
);

INSERT INTO cluster (id, scrub_began_at, snapshot_at) VALUES (uuid_send(gen_random_uuid()), now_ms(), now_ms());
INSERT INTO pools (id, name) VALUES (0, 'default');
INSERT INTO tenants (id, name) VALUES (0, 'root');

CREATE FUNCTION count_amendment() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN UPDATE crowfly.cluster SET amendments = amendments + 1; RETURN NULL; END';
CREATE TRIGGER amended AFTER INSERT OR DELETE OR UPDATE OF versioning, object_lock, default_retention, redundancy
  ON buckets FOR EACH ROW EXECUTE FUNCTION count_amendment();
CREATE TRIGGER amended AFTER INSERT OR DELETE OR UPDATE ON bucket_settings FOR EACH ROW EXECUTE FUNCTION count_amendment();
CREATE TRIGGER amended AFTER INSERT OR DELETE ON uploads FOR EACH ROW EXECUTE FUNCTION count_amendment();
CREATE TRIGGER amended AFTER DELETE ON history FOR EACH ROW EXECUTE FUNCTION count_amendment();
CREATE TRIGGER amended AFTER INSERT OR DELETE ON devices FOR EACH ROW EXECUTE FUNCTION count_amendment();
CREATE TRIGGER changed AFTER UPDATE OF paths, draining ON devices FOR EACH ROW
  WHEN (old.paths != new.paths OR old.draining != new.draining) EXECUTE FUNCTION count_amendment();
CREATE TRIGGER changed AFTER UPDATE OF scheme, master_key_id ON cluster FOR EACH ROW
  WHEN (old.scheme != new.scheme OR old.master_key_id != new.master_key_id) EXECUTE FUNCTION count_amendment();

-- What try_move() in extents.cpp does for SQLite, in one statement. `owners` is one or more ids, end to end.
CREATE FUNCTION move_extent(on_device bigint, low bigint, high bigint, from_state bytea, owners bytea, to_state bytea,
                            to_owner bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  whole extents;
  beside extents;
BEGIN
  SELECT * INTO whole FROM extents WHERE device = on_device AND first_block <= low ORDER BY first_block DESC LIMIT 1;
  IF NOT FOUND OR whole.state != from_state OR position(whole.owner IN owners) % 16 != 1
     OR high > whole.first_block + whole.blocks THEN
    RETURN false;
  END IF;

  IF high < whole.first_block + whole.blocks THEN
    INSERT INTO extents VALUES (on_device, high, whole.first_block + whole.blocks - high, whole.state, whole.owner);
  ELSIF to_state = 'free' THEN
    SELECT * INTO beside FROM extents WHERE device = on_device AND first_block = high;
    IF beside.state = 'free' THEN
      DELETE FROM extents WHERE device = on_device AND first_block = high;
      high := high + beside.blocks;
    END IF;
  END IF;

  IF whole.first_block < low THEN
    UPDATE extents SET blocks = low - first_block WHERE device = on_device AND first_block = whole.first_block;
    INSERT INTO extents VALUES (on_device, low, high - low, to_state, to_owner);
    RETURN true;
  END IF;
  IF to_state = 'free' THEN
    SELECT * INTO beside FROM extents WHERE device = on_device AND first_block < low ORDER BY first_block DESC LIMIT 1;
    IF beside.state = 'free' THEN
      DELETE FROM extents WHERE device = on_device AND first_block = low;
      low := beside.first_block;
    END IF;
  END IF;
  UPDATE extents SET blocks = high - low, state = to_state, owner = to_owner WHERE device = on_device AND first_block = low;
  RETURN true;
END $$;

-- The rest is about the gateways, and is no part of a snapshot.

CREATE TABLE sharing (
  format bigint NOT NULL DEFAULT 0,
  instance bigint NOT NULL DEFAULT now_ms(),     -- tells a catalog from one that has taken its place
  commits bigint NOT NULL DEFAULT 0,
  access_era bigint NOT NULL DEFAULT 0,          -- rises with each change to what gateways remember
  has_lost_commits bigint NOT NULL DEFAULT 0,
  labeller bigint NOT NULL DEFAULT 0,            -- the gateway that may write labels and anchors
  terms bigint NOT NULL DEFAULT 0,               -- rises when any of the following changes
  lease_ms bigint NOT NULL DEFAULT 0,
  keys bytea NOT NULL DEFAULT '',                -- the root key's MAC, under the master key
  has_files bigint NOT NULL DEFAULT 0,
  epoch bigint NOT NULL DEFAULT 0                -- that every gateway gives to clients
);
INSERT INTO sharing DEFAULT VALUES;

-- One for each start of a gateway.
CREATE TABLE gateways (
  id bigint PRIMARY KEY,
  commits bigint NOT NULL,                       -- shows whether one whose reply was lost was made
  seen_at bigint NOT NULL DEFAULT now_ms(),
  state bigint NOT NULL DEFAULT 0,               -- 0 gone, 1 starting, 2 serving
  joined_at bigint NOT NULL DEFAULT 0,
  lost_devices bigint NOT NULL DEFAULT 0,
  name bytea NOT NULL DEFAULT '',
  release bytea NOT NULL DEFAULT ''
);
CREATE INDEX members ON gateways (lost_devices, joined_at, id) WHERE state > 0;

-- Whose each open arena is.
CREATE TABLE arenas (
  id bytea PRIMARY KEY,
  gateway bigint NOT NULL
);
