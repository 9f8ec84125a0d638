-- Devices that may have lost writes, devices that were forgotten, and which head a writer's controller is on.

-- Above 0 while what the device holds must be verified, because it may have lost writes.
ALTER TABLE devices ADD COLUMN unverified INTEGER NOT NULL DEFAULT 0;

-- A start passes over these, until `admin add` names them.
CREATE TABLE forgotten_paths (
  path TEXT PRIMARY KEY,
  device INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

ALTER TABLE controllers ADD COLUMN head TEXT NOT NULL DEFAULT '';  -- empty if its writer did not say
