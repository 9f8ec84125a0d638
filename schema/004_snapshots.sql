-- Snapshots of the catalog, and restoring one.

ALTER TABLE cluster ADD COLUMN master_key_id BLOB NOT NULL DEFAULT x'';
ALTER TABLE cluster ADD COLUMN last_snapshot INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cluster ADD COLUMN snapshot_at INTEGER NOT NULL DEFAULT 0;  -- the next is timed from this
ALTER TABLE cluster ADD COLUMN kept_after INTEGER;  -- later tickets are not reclaimed, since a snapshot needs them
ALTER TABLE cluster ADD COLUMN amendments INTEGER NOT NULL DEFAULT 0;   -- changes that take no row, ticket or feed number
-- After a restore, nothing is allocated until both are 0.
ALTER TABLE cluster ADD COLUMN awaits_writers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cluster ADD COLUMN awaits_leases INTEGER NOT NULL DEFAULT 0;  -- 2 until its first start
UPDATE cluster SET snapshot_at = unixepoch() * 1000;

-- Each holds the one reference to its blob. An older one goes once the devices lead to a newer.
CREATE TABLE snapshots (
  number INTEGER PRIMARY KEY,
  blob BLOB NOT NULL,
  taken_at INTEGER NOT NULL,
  ticket INTEGER NOT NULL,   -- it needs no blocks that were retired up to this
  changes INTEGER NOT NULL,  -- the sum of the cluster's counters that it is as new as
  settled INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TRIGGER bucket_made AFTER INSERT ON buckets
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER bucket_removed AFTER DELETE ON buckets
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER bucket_changed AFTER UPDATE OF versioning, object_lock, default_retention, redundancy ON buckets
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER setting_made AFTER INSERT ON bucket_settings
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER setting_changed AFTER UPDATE ON bucket_settings
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER setting_removed AFTER DELETE ON bucket_settings
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER upload_begun AFTER INSERT ON uploads
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER upload_ended AFTER DELETE ON uploads
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER version_removed AFTER DELETE ON history
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER device_added AFTER INSERT ON devices
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER device_removed AFTER DELETE ON devices
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER device_changed AFTER UPDATE OF paths, draining ON devices
  WHEN old.paths != new.paths OR old.draining != new.draining
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
CREATE TRIGGER cluster_changed AFTER UPDATE OF scheme, master_key_id ON cluster
  WHEN old.scheme != new.scheme OR old.master_key_id != new.master_key_id
  BEGIN UPDATE cluster SET amendments = amendments + 1; END;
