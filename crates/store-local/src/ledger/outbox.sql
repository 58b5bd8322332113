-- Records and run events that wait for a tower, in the order in which they were queued.
CREATE TABLE outbox (
  -- Never used twice, so a sender that is slow to delete its rows can't delete newer ones.
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  -- NULL if no tower was configured.
  tower TEXT,
  -- The user last known at that tower. NULL if this machine had never reached it.
  owner TEXT,
  -- checkpoint, entry, cost, run or untracked.
  kind TEXT NOT NULL,
  -- The project's path.
  root TEXT NOT NULL,
  -- For a record, its project as JSON. For a run's event, the run's folder.
  subject TEXT NOT NULL,
  queued_at BIGINT NOT NULL,
  payload TEXT NOT NULL,
  -- Why the tower won't take it. Such a row is set aside until the user retries or discards it.
  rejected TEXT
);
CREATE INDEX outbox_by_tower ON outbox (tower, id);
CREATE INDEX outbox_by_run ON outbox (subject, id) WHERE kind IN ('run', 'untracked');
