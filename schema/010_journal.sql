-- The journal: change records that are appended to the pool. docs/internals/journal.md explains these.

-- A record's id is its term and its attempt. A term of 0 is before any journal.
ALTER TABLE changes ADD COLUMN term INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN attempt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN parent_term INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN parent_attempt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN journalled_to INTEGER NOT NULL DEFAULT 0;  -- later records are yet to be appended

CREATE TABLE journal (
  base INTEGER NOT NULL DEFAULT 0,            -- it is whole once a settled snapshot has this record
  reserve_blocks INTEGER NOT NULL DEFAULT 0,  -- on each device, for its logs and the next snapshot
  anchor_version INTEGER NOT NULL DEFAULT 0,
  anchor_digest BLOB NOT NULL DEFAULT x'',    -- of the last anchor that reached enough devices
  sealed_keys BLOB NOT NULL DEFAULT x'',      -- the master key, under the root secret
  seal_check BLOB NOT NULL DEFAULT x'',       -- tells that secret, to whoever has the master key
  ancestry BLOB NOT NULL DEFAULT x''           -- the last restore, and the takeovers that may have missed a rival
) STRICT;
INSERT INTO journal DEFAULT VALUES;

-- Each is a reservation too, which holds its blocks and its controller.
CREATE TABLE journal_logs (
  id BLOB PRIMARY KEY,
  device INTEGER NOT NULL,
  key BLOB NOT NULL,
  extents BLOB NOT NULL,
  used_blocks INTEGER NOT NULL,  -- 0 until its writer closes it
  closed_at INTEGER NOT NULL     -- a record's number, or 0 while it is open
) STRICT, WITHOUT ROWID;

ALTER TABLE snapshots ADD COLUMN key BLOB NOT NULL DEFAULT x'';      -- empty for the master key
ALTER TABLE snapshots ADD COLUMN record INTEGER NOT NULL DEFAULT 0;  -- it has the records up to this
ALTER TABLE snapshots ADD COLUMN weight INTEGER NOT NULL DEFAULT 0;  -- about how many things it lists
ALTER TABLE snapshots ADD COLUMN anchored_generation INTEGER NOT NULL DEFAULT 0;
