-- As SQLite's format 7, whose migration says what each column is for.

ALTER TABLE devices ADD COLUMN unverified bigint NOT NULL DEFAULT 0;

CREATE TABLE forgotten_paths (
  path bytea NOT NULL,
  device bigint NOT NULL,
  PRIMARY KEY (path)
);

ALTER TABLE controllers ADD COLUMN head bytea NOT NULL DEFAULT '';
