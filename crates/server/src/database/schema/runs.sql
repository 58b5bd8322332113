-- Orchestrated runs and their events.

-- All that a listing shows, kept current by each write.
CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  at BIGINT NOT NULL,
  owner TEXT NOT NULL,
  slug TEXT NOT NULL,
  ticket TEXT NOT NULL,
  name TEXT NOT NULL,
  project TEXT,
  project_root TEXT NOT NULL,
  branch TEXT NOT NULL,
  task TEXT NOT NULL,
  status TEXT NOT NULL,
  phase TEXT,
  waiting TEXT,
  late BIGINT NOT NULL,
  direct BIGINT NOT NULL,
  events BIGINT NOT NULL,
  updated_at BIGINT NOT NULL,
  last_seq BIGINT NOT NULL
);
CREATE INDEX runs_by_name ON runs (name, ticket, slug);
CREATE INDEX runs_by_time ON runs (at, id);
CREATE INDEX runs_by_project ON runs (project, at, id);
CREATE INDEX runs_by_status ON runs (status, at, id);
CREATE INDEX runs_waiting ON runs (at, id) WHERE waiting IS NOT NULL;
CREATE INDEX runs_direct ON runs (owner, at, id) WHERE direct = 1;

-- Apart from `runs`, so that an event doesn't rewrite a long task.
CREATE TABLE run_indexes (
  run TEXT PRIMARY KEY,
  content TEXT NOT NULL
);

-- The lines of run-log.jsonl. An even `seq` came from the run's folder, and an odd one from a direct call.
CREATE TABLE run_events (
  run TEXT NOT NULL,
  seq BIGINT NOT NULL,
  line TEXT NOT NULL,
  PRIMARY KEY (run, seq)
) WITHOUT ROWID;
