-- Headroom, deallocation, and devices that are added while the gateway serves.

ALTER TABLE devices ADD COLUMN free_blocks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE devices ADD COLUMN remembered INTEGER NOT NULL DEFAULT 0;  -- no --target names it
ALTER TABLE devices ADD COLUMN filling INTEGER NOT NULL DEFAULT 0;     -- shards are to be moved onto it
UPDATE devices SET free_blocks = (SELECT coalesce(sum(blocks), 0) FROM extents WHERE state = 'free' AND device = id);

-- Where blocks were reclaimed that the device has not been told of. Some may be in use again.
CREATE TABLE reclaimed (
  device INTEGER NOT NULL,
  first_block INTEGER NOT NULL,
  end_block INTEGER NOT NULL,
  PRIMARY KEY (device, first_block)
) STRICT, WITHOUT ROWID;
