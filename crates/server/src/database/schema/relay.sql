-- Bridges, collections and the call log.

-- `revision` goes up with every change to an owner's rows, which is how a replica finds that its copy is old.
CREATE TABLE relay_accounts (
    owner_id TEXT NOT NULL PRIMARY KEY,
    revision BIGINT NOT NULL,
    log_payloads BIGINT NOT NULL,
    webhook TEXT,
    webhook_error TEXT
);

-- `offer` is the tools, servers and grants of the last registration, as JSON. A plain client has no `instance`.
CREATE TABLE bridges (
    owner_id TEXT NOT NULL,
    id TEXT NOT NULL,
    instance TEXT,
    name TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    has_left BIGINT NOT NULL,
    alerted BIGINT NOT NULL,
    offer TEXT NOT NULL,
    PRIMARY KEY (owner_id, id)
);

-- A name outlives its tool, so that no newcomer takes it.
CREATE TABLE bridge_tool_names (
    owner_id TEXT NOT NULL,
    name TEXT NOT NULL,
    bridge_id TEXT NOT NULL,
    server_id TEXT NOT NULL,
    tool_name TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (owner_id, name),
    UNIQUE (owner_id, bridge_id, server_id, tool_name)
);

CREATE TABLE collections (
    id TEXT NOT NULL PRIMARY KEY,
    owner_id TEXT NOT NULL,
    slug TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    list_offline BIGINT NOT NULL,
    UNIQUE (owner_id, slug)
);

CREATE TABLE collection_tools (
    id TEXT NOT NULL PRIMARY KEY,
    collection_id TEXT NOT NULL,
    bridge_id TEXT NOT NULL,
    server_id TEXT NOT NULL,
    tool_name TEXT NOT NULL,
    display_name TEXT,
    note TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (collection_id, bridge_id, server_id, tool_name)
);

CREATE TABLE collection_shares (
    collection_id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    PRIMARY KEY (collection_id, user_id)
);
CREATE INDEX collection_shares_by_user ON collection_shares (user_id);

CREATE TABLE bridge_calls (
    owner_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    nonce BIGINT NOT NULL,
    caller TEXT NOT NULL,
    collection TEXT NOT NULL,
    tool TEXT NOT NULL,
    laptop TEXT NOT NULL,
    duration_micros BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    arguments TEXT,
    result TEXT,
    PRIMARY KEY (owner_id, at, nonce)
);
