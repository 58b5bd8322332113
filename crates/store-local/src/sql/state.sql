-- Flight state. Times are microseconds since 1970, in UTC.
-- An `owner` is a tower's user. In the ledger, which has one user, it is empty.

CREATE TABLE projects (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  description TEXT,
  path TEXT NOT NULL,
  remote TEXT UNIQUE
) WITHOUT ROWID;

-- Where each user keeps a project.
CREATE TABLE project_paths (
  owner TEXT NOT NULL,
  path TEXT NOT NULL,
  project TEXT NOT NULL,
  PRIMARY KEY (owner, path)
) WITHOUT ROWID;

CREATE TABLE executions (
  id TEXT PRIMARY KEY,
  project TEXT NOT NULL,
  owner TEXT NOT NULL,
  started_at BIGINT NOT NULL,
  finished_at BIGINT,
  status TEXT
) WITHOUT ROWID;
CREATE UNIQUE INDEX executions_open ON executions (project, owner) WHERE status IS NULL;

CREATE TABLE checkpoints (
  project TEXT NOT NULL,
  id TEXT NOT NULL,
  at BIGINT NOT NULL,
  execution TEXT,
  lane TEXT,
  author TEXT,
  name TEXT,
  git_commit TEXT,
  context_usage_pct TEXT,
  hold BIGINT NOT NULL,
  state TEXT NOT NULL,
  PRIMARY KEY (project, id)
);
CREATE INDEX checkpoints_by_time ON checkpoints (project, at, id);

-- Each user's latest checkpoint in each lane. No lane is the empty one.
CREATE TABLE lanes (
  project TEXT NOT NULL,
  owner TEXT NOT NULL,
  lane TEXT NOT NULL,
  at BIGINT NOT NULL,
  id TEXT NOT NULL,
  PRIMARY KEY (project, owner, lane)
) WITHOUT ROWID;

-- An activity has no phase, task or status.
CREATE TABLE entries (
  project TEXT NOT NULL,
  id TEXT NOT NULL,
  at BIGINT NOT NULL,
  execution TEXT,
  lane TEXT,
  author TEXT,
  phase TEXT,
  task TEXT,
  status TEXT,
  message TEXT NOT NULL,
  PRIMARY KEY (project, id)
);
CREATE INDEX entries_by_time ON entries (project, at, id);

-- Each task's latest entry.
CREATE TABLE tasks (
  project TEXT NOT NULL,
  phase TEXT NOT NULL,
  task TEXT NOT NULL,
  at BIGINT NOT NULL,
  id TEXT NOT NULL,
  PRIMARY KEY (project, phase, task)
) WITHOUT ROWID;

-- What cost records have in common. The id is a hash of the rest.
CREATE TABLE cost_series (
  id BIGINT PRIMARY KEY,
  project TEXT NOT NULL,
  author TEXT,
  model TEXT NOT NULL,
  phase TEXT,
  lane TEXT,
  origin TEXT NOT NULL,
  priced BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE costs (
  id BYTEA PRIMARY KEY,
  series BIGINT NOT NULL,
  at BIGINT NOT NULL,
  input BIGINT NOT NULL,
  output BIGINT NOT NULL,
  cache_read BIGINT NOT NULL,
  cache_write_5m BIGINT NOT NULL,
  cache_write_1h BIGINT NOT NULL,
  micros BIGINT NOT NULL
) WITHOUT ROWID;

-- The ids that one write put into one slot, end to end. An index on `costs` would do the same job,
-- at twice the time for an import.
CREATE TABLE cost_slots (
  project TEXT NOT NULL,
  slot BIGINT NOT NULL,
  execution TEXT,
  ids BYTEA NOT NULL
);
CREATE INDEX cost_slots_by_time ON cost_slots (project, slot);

-- The sum of a series over `span` slots from `slot` on.
CREATE TABLE cost_sums (
  project TEXT NOT NULL,
  span BIGINT NOT NULL,
  slot BIGINT NOT NULL,
  series BIGINT NOT NULL,
  records BIGINT NOT NULL,
  input BIGINT NOT NULL,
  output BIGINT NOT NULL,
  cache_read BIGINT NOT NULL,
  cache_write_5m BIGINT NOT NULL,
  cache_write_1h BIGINT NOT NULL,
  micros BIGINT NOT NULL,
  PRIMARY KEY (project, span, slot, series)
) WITHOUT ROWID;
