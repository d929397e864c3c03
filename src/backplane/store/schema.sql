-- Bans and revocations. Each change is given the next number, so that another process can follow.
CREATE TABLE denials (
    change INTEGER PRIMARY KEY AUTOINCREMENT,
    -- `user:<id>` or `token:<jti>`.
    subject TEXT NOT NULL UNIQUE,
    -- Microseconds since 1970, or NULL for one that stays until it is lifted.
    until INTEGER,
    -- If so, `until` is when it was.
    lifted INTEGER NOT NULL DEFAULT FALSE
) STRICT;
CREATE INDEX denials_by_end ON denials (until) WHERE until IS NOT NULL;

-- Saved entities.
CREATE TABLE entities (
    id INTEGER PRIMARY KEY,
    -- The process that has it, or NULL if any may take it.
    node INTEGER,
    epoch INTEGER NOT NULL,
    save INTEGER NOT NULL,
    snapshot BLOB NOT NULL
) STRICT;
CREATE INDEX entities_by_node ON entities (node);

-- The client instances of each user that were displaced and do not know it yet.
CREATE TABLE displaced (
    user TEXT PRIMARY KEY,
    -- `Ownership::memory`, in MessagePack.
    memory BLOB NOT NULL,
    -- Seconds since 1970.
    until INTEGER NOT NULL
) STRICT;
CREATE INDEX displaced_by_end ON displaced (until);
-- The highest id that the server chose for one, so that none is given twice.
CREATE TABLE last_entity_id (id INTEGER NOT NULL) STRICT;
INSERT INTO last_entity_id VALUES (0);
