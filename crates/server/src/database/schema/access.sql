-- Users, their tokens and the audit log.

-- `access_revision` goes up with each change that may end one of the user's tokens. No user is ever
-- deleted, so the sum of all revisions tells a tower whether what it remembers still holds.
CREATE TABLE users (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  role TEXT NOT NULL,
  disabled BIGINT NOT NULL,
  created_at BIGINT NOT NULL,
  access_revision BIGINT NOT NULL
) WITHOUT ROWID;

-- Bearer tokens, browser sessions and sign-in links. The last two end with their `parent`.
CREATE TABLE tokens (
  id TEXT PRIMARY KEY,
  digest TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL,
  owner TEXT NOT NULL,
  parent TEXT,
  name TEXT,
  prefix TEXT NOT NULL,
  scopes TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  expires_at BIGINT,
  last_used_at BIGINT,
  revoked_at BIGINT
) WITHOUT ROWID;
CREATE INDEX tokens_by_owner ON tokens (owner, id);

-- No actor means the command line.
CREATE TABLE audit (
  seq BIGINT PRIMARY KEY,
  at BIGINT NOT NULL,
  actor TEXT,
  token TEXT,
  action TEXT NOT NULL,
  target TEXT NOT NULL
) WITHOUT ROWID;
