-- The change record. It has every row that a commit changes, so the gateway now makes the changes that triggers and
-- AUTOINCREMENT made.

-- The latest records. docs/reference/formats.md describes the last two columns.
CREATE TABLE changes (
  number INTEGER PRIMARY KEY,     -- one more than the last, except after a restore
  position INTEGER NOT NULL,      -- the bytes of this record and of all before it
  events BLOB NOT NULL,
  changed_rows BLOB NOT NULL
) STRICT;

ALTER TABLE cluster ADD COLUMN last_bucket INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cluster ADD COLUMN last_pool INTEGER NOT NULL DEFAULT 0;
ALTER TABLE cluster ADD COLUMN last_tenant INTEGER NOT NULL DEFAULT 0;
UPDATE cluster SET
  last_bucket = max((SELECT coalesce(max(id), 0) FROM buckets),
                    (SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'buckets')),
  last_pool = max((SELECT max(id) FROM pools), (SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'pools')),
  last_tenant = max((SELECT max(id) FROM tenants),
                    (SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'tenants'));

DROP TRIGGER bucket_made;
DROP TRIGGER bucket_removed;
DROP TRIGGER bucket_changed;
DROP TRIGGER setting_made;
DROP TRIGGER setting_changed;
DROP TRIGGER setting_removed;
DROP TRIGGER upload_begun;
DROP TRIGGER upload_ended;
DROP TRIGGER version_removed;
DROP TRIGGER device_added;
DROP TRIGGER device_removed;
DROP TRIGGER device_changed;
DROP TRIGGER cluster_changed;
