-- As SQLite's format 7, whose migration says what each column is for.

ALTER TABLE devices ADD COLUMN unverified bigint NOT NULL DEFAULT 0;

CREATE TABLE forgotten_devices (
  id bigint NOT NULL,
  PRIMARY KEY (id)
);
INSERT INTO forgotten_devices SELECT number FROM cluster, generate_series(1, last_device) AS number
  WHERE number NOT IN (SELECT id FROM devices) AND EXISTS (SELECT 1 FROM devices);

CREATE TABLE former_paths (
  path bytea NOT NULL,
  device bigint NOT NULL,
  PRIMARY KEY (path)
);
INSERT INTO former_paths SELECT last_path, max(id) FROM devices WHERE paths = '' GROUP BY last_path;

ALTER TABLE controllers ADD COLUMN head bytea NOT NULL DEFAULT '', DROP CONSTRAINT controllers_pkey,
  ADD PRIMARY KEY (reservation, device, path, host_nqn, id, head);
