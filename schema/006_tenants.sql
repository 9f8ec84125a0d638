-- Tenants, access keys, pools, quotas and encryption. 9223372036854775807 stands for no limit.

CREATE TABLE pools (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT NOT NULL UNIQUE,
  scheme BLOB NOT NULL DEFAULT x''  -- what the cluster's redundancy comes to on its devices
) STRICT;
INSERT INTO pools (id, name, scheme) SELECT 0, 'default', scheme FROM cluster;

-- Which pool a new device joins. It stays there, whatever its JBOF is later called.
CREATE TABLE pool_jbofs (
  jbof TEXT PRIMARY KEY,
  pool INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE tenants (
  id INTEGER PRIMARY KEY AUTOINCREMENT,  -- one less than its account number
  name TEXT NOT NULL UNIQUE,             -- a subtenant's is PARENT/NAME
  parent INTEGER,
  pool INTEGER NOT NULL DEFAULT 0,
  priority INTEGER NOT NULL DEFAULT 16,
  quota_bytes INTEGER NOT NULL DEFAULT 9223372036854775807,
  quota_objects INTEGER NOT NULL DEFAULT 9223372036854775807,
  -- All that its buckets and its subtenants' count, pending too.
  bytes INTEGER NOT NULL DEFAULT 0,
  objects INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX subtenants ON tenants (parent, priority);

CREATE TABLE access_keys (
  id TEXT PRIMARY KEY,
  tenant INTEGER NOT NULL,
  secret BLOB NOT NULL,      -- sealed, as is
  old_secret BLOB NOT NULL,  -- this, which is good
  old_until INTEGER NOT NULL,
  admin INTEGER NOT NULL,
  direct INTEGER NOT NULL,   -- 0 none, 1 read, 2 write
  created_at INTEGER NOT NULL,
  expires_at INTEGER NOT NULL,
  policy TEXT NOT NULL,
  note TEXT NOT NULL,
  policy_feed INTEGER NOT NULL  -- layouts from before this feed number are not renewed
) STRICT, WITHOUT ROWID;
CREATE INDEX keys_by_tenant ON access_keys (tenant, id);

-- The keys that seal secrets and data keys, each sealed by a master key. The last is in use.
CREATE TABLE wrapping_keys (
  id INTEGER PRIMARY KEY,
  master_key_id BLOB NOT NULL,
  sealed BLOB NOT NULL
) STRICT;

ALTER TABLE buckets ADD COLUMN pool INTEGER NOT NULL DEFAULT 0;
ALTER TABLE buckets ADD COLUMN quota_bytes INTEGER NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE buckets ADD COLUMN quota_objects INTEGER NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE buckets ADD COLUMN pending_bytes INTEGER NOT NULL DEFAULT 0;  -- of parts and reservations
ALTER TABLE buckets ADD COLUMN pending_objects INTEGER NOT NULL DEFAULT 0;
ALTER TABLE buckets ADD COLUMN policy_feed INTEGER NOT NULL DEFAULT 0;
CREATE INDEX buckets_by_tenant ON buckets (tenant, name);
UPDATE buckets SET pending_bytes =
  (SELECT coalesce(sum(size), 0) FROM uploads JOIN parts ON upload = uploads.id WHERE bucket = buckets.id);
INSERT INTO tenants (id, name, bytes, objects)
  SELECT 0, 'root', coalesce(sum(bytes + pending_bytes), 0), coalesce(sum(objects), 0) FROM buckets;

ALTER TABLE reservations ADD COLUMN encrypted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE reservations ADD COLUMN charged_bytes INTEGER NOT NULL DEFAULT 0;  -- to its bucket, until it ends
ALTER TABLE reservations ADD COLUMN charged_objects INTEGER NOT NULL DEFAULT 0;

ALTER TABLE blobs ADD COLUMN pool INTEGER NOT NULL DEFAULT 0;
ALTER TABLE blobs ADD COLUMN data_key BLOB NOT NULL DEFAULT x'';  -- sealed

ALTER TABLE objects ADD COLUMN encryption BLOB NOT NULL DEFAULT x'';
ALTER TABLE history ADD COLUMN encryption BLOB NOT NULL DEFAULT x'';
ALTER TABLE uploads ADD COLUMN encryption BLOB NOT NULL DEFAULT x'';
