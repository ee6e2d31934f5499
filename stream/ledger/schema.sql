-- The ledger, format 1. Times are seconds since 1970, and files are named from the output folder.
BEGIN;

-- Every input that was met. `state` is thinned, duplicate, failed or announced (named on standard input).
CREATE TABLE IF NOT EXISTS sources (
    path TEXT PRIMARY KEY, stamp TEXT NOT NULL, state TEXT NOT NULL, at REAL NOT NULL,
    digest TEXT, attempts INTEGER NOT NULL DEFAULT 0, reason TEXT
);
CREATE INDEX IF NOT EXISTS sources_by_digest ON sources (digest);
CREATE INDEX IF NOT EXISTS sources_by_state ON sources (state);

-- Every content that was thinned. `digest` is NULL for one that has to be thinned again.
CREATE TABLE IF NOT EXISTS granules (
    stem TEXT PRIMARY KEY COLLATE NOCASE, path TEXT NOT NULL, name TEXT NOT NULL, digest TEXT UNIQUE, at REAL NOT NULL,
    read INTEGER NOT NULL, kept INTEGER NOT NULL, reissues INTEGER NOT NULL, late INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS granules_by_name ON granules (name);

CREATE TABLE IF NOT EXISTS parts (
    file TEXT PRIMARY KEY, stem TEXT NOT NULL REFERENCES granules ON DELETE CASCADE COLLATE NOCASE, piece TEXT
);
CREATE INDEX IF NOT EXISTS parts_by_granule ON parts (stem);

CREATE TABLE IF NOT EXISTS series (name TEXT PRIMARY KEY, since REAL NOT NULL);

-- `state` is stale (to be published), current, late (changed after the cut-off) or frozen (retention took its data).
CREATE TABLE IF NOT EXISTS windows (
    series TEXT NOT NULL, end INTEGER NOT NULL, state TEXT NOT NULL, changes INTEGER NOT NULL DEFAULT 0,
    file TEXT, at REAL, PRIMARY KEY (series, end)
);
CREATE INDEX IF NOT EXISTS windows_by_state ON windows (state, end);

CREATE TABLE IF NOT EXISTS members (
    series TEXT NOT NULL, end INTEGER NOT NULL, file TEXT NOT NULL REFERENCES parts ON DELETE CASCADE,
    PRIMARY KEY (series, end, file)
);
CREATE INDEX IF NOT EXISTS members_by_part ON members (file);

-- Renames and, where `temporary` is NULL, deletions that are decided and may not have happened yet.
CREATE TABLE IF NOT EXISTS moves (number INTEGER PRIMARY KEY, temporary TEXT, target TEXT NOT NULL);

COMMIT;
