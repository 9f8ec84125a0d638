-- Devices that may have lost writes, devices that were forgotten, and which head a writer's controller is on.

-- Above 0 while what the device holds must be verified, because it may have lost writes.
ALTER TABLE devices ADD COLUMN unverified INTEGER NOT NULL DEFAULT 0;

-- A start passes over whatever has one of these in its label. Earlier formats left only a gap in the numbers.
CREATE TABLE forgotten_devices (
  id INTEGER PRIMARY KEY
) STRICT;
WITH RECURSIVE numbers (id) AS (SELECT 1 UNION ALL SELECT numbers.id + 1 FROM numbers, cluster WHERE numbers.id < last_device)
  INSERT INTO forgotten_devices SELECT id FROM numbers
  WHERE id NOT IN (SELECT id FROM devices) AND EXISTS (SELECT 1 FROM devices);

-- The last device to have given up each path. Another may have it now.
CREATE TABLE former_paths (
  path TEXT PRIMARY KEY,
  device INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO former_paths SELECT last_path, max(id) FROM devices WHERE paths = '' GROUP BY last_path;

-- Two heads may each give one host the same controller id.
CREATE TABLE new_controllers (
  reservation BLOB NOT NULL,
  device INTEGER NOT NULL,
  path TEXT NOT NULL,
  host_nqn TEXT NOT NULL,
  id INTEGER NOT NULL,
  head TEXT NOT NULL DEFAULT '',  -- empty if its writer did not say
  PRIMARY KEY (reservation, device, path, host_nqn, id, head)
) STRICT, WITHOUT ROWID;
INSERT INTO new_controllers SELECT *, '' FROM controllers;
DROP TABLE controllers;
ALTER TABLE new_controllers RENAME TO controllers;
