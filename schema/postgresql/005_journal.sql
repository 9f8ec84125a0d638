-- As SQLite's format 10, whose migration says what each column is for.

ALTER TABLE changes ADD COLUMN term bigint NOT NULL DEFAULT 0, ADD COLUMN attempt bigint NOT NULL DEFAULT 0,
  ADD COLUMN parent_term bigint NOT NULL DEFAULT 0, ADD COLUMN parent_attempt bigint NOT NULL DEFAULT 0,
  ADD COLUMN journalled_to bigint NOT NULL DEFAULT 0;

CREATE TABLE journal (
  base bigint NOT NULL DEFAULT 0,
  reserve_blocks bigint NOT NULL DEFAULT 0,
  anchor_version bigint NOT NULL DEFAULT 0,
  anchor_digest bytea NOT NULL DEFAULT '',
  sealed_keys bytea NOT NULL DEFAULT '',
  seal_check bytea NOT NULL DEFAULT '',
  ancestry bytea NOT NULL DEFAULT ''
);
INSERT INTO journal DEFAULT VALUES;
CALL keep_digest('journal');

CREATE TABLE journal_logs (
  id bytea NOT NULL,
  device bigint NOT NULL,
  key bytea NOT NULL,
  extents bytea NOT NULL,
  used_blocks bigint NOT NULL,
  closed_at bigint NOT NULL,
  PRIMARY KEY (id)
);
CALL keep_digest('journal_logs');

-- What the digest was wrong by is carried over, so that damage stays seen.
UPDATE digests SET digest = digest # (SELECT coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM snapshots r)
  WHERE name = 'snapshots';
ALTER TABLE snapshots ADD COLUMN key bytea NOT NULL DEFAULT '', ADD COLUMN record bigint NOT NULL DEFAULT 0,
  ADD COLUMN weight bigint NOT NULL DEFAULT 0, ADD COLUMN anchored_generation bigint NOT NULL DEFAULT 0;
UPDATE digests SET digest = digest # (SELECT coalesce(bit_xor(hash_record_extended(r, 0)), 0) FROM snapshots r)
  WHERE name = 'snapshots';

CREATE FUNCTION server_id() RETURNS bigint LANGUAGE sql STABLE
  RETURN (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint;

ALTER TABLE sharing
  ADD COLUMN server bigint NOT NULL DEFAULT 0,           -- of the last takeover; another may lack commits
  ADD COLUMN is_taking_over bigint NOT NULL DEFAULT 0,   -- a gateway that starts may have raised the fence
  ADD COLUMN last_rollback bigint NOT NULL DEFAULT 0;    -- the last term that began by making up for lost commits
