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
