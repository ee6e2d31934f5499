-- The ledger, format 3. Times are seconds since 1970, and files are named from the output folder.
-- This makes the tables and indexes that are not there yet, so it also completes an upgrade.

-- Every input that was met. `state` is thinned, duplicate, failed, waiting (for a forecast) or announced (named on
-- standard input). `digest` is of the last content that could be read. `gone` is when retention first missed it.
CREATE TABLE IF NOT EXISTS sources (
    path TEXT PRIMARY KEY, stamp TEXT NOT NULL, state TEXT NOT NULL, at REAL NOT NULL,
    digest TEXT, attempts INTEGER NOT NULL DEFAULT 0, reason TEXT, gone REAL
);
CREATE INDEX IF NOT EXISTS sources_by_digest ON sources (digest);
CREATE INDEX IF NOT EXISTS sources_by_state ON sources (state);

-- The whole address of each input that is a signed URL: see sealing.py.
CREATE TABLE IF NOT EXISTS addresses (
    path TEXT PRIMARY KEY REFERENCES sources ON DELETE CASCADE, sealed TEXT NOT NULL
);

-- Each version of an input that waits for a forecast, in the order in which they came, with the file that is its copy.
CREATE TABLE IF NOT EXISTS held (
    path TEXT NOT NULL, stamp TEXT NOT NULL, copy TEXT, since REAL NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,
    UNIQUE (path, stamp)
);

-- Every granule, in its latest version. `extent` (see identity.py) and `forecast` (the files that gave its
-- background) are JSON. Where granules overlap, the higher `precedence` wins. It numbers the folder's revisions, which
-- are contents that came under a name that had held some of their times, and is 0 for other granules.
-- An `outdated` one was thinned with settings that have since been added to.
CREATE TABLE IF NOT EXISTS granules (
    stem TEXT PRIMARY KEY COLLATE NOCASE, path TEXT NOT NULL, name TEXT NOT NULL, digest TEXT UNIQUE, at REAL NOT NULL,
    read INTEGER NOT NULL, kept INTEGER NOT NULL, reissues INTEGER NOT NULL, late INTEGER NOT NULL,
    product TEXT NOT NULL DEFAULT '', extent TEXT, precedence INTEGER NOT NULL DEFAULT 0, forecast TEXT,
    without_forecast INTEGER NOT NULL DEFAULT 0, outdated INTEGER NOT NULL DEFAULT 0,
    background_ignored INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS granules_by_name ON granules (name);
CREATE INDEX IF NOT EXISTS revisions ON granules (precedence) WHERE precedence > 0;
CREATE INDEX IF NOT EXISTS outdated_by_name ON granules (name) WHERE outdated;

-- The contents that a granule has had, oldest first, so that a stale copy is known for one.
CREATE TABLE IF NOT EXISTS versions (
    digest TEXT PRIMARY KEY, stem TEXT NOT NULL REFERENCES granules ON DELETE CASCADE COLLATE NOCASE
);
CREATE INDEX IF NOT EXISTS versions_by_granule ON versions (stem);

-- Every path, less any .gz, at which a granule has been. `last` is its last time, or infinity if that is unknown.
CREATE TABLE IF NOT EXISTS aliases (
    path TEXT NOT NULL, stem TEXT NOT NULL REFERENCES granules ON DELETE CASCADE COLLATE NOCASE, last REAL NOT NULL,
    PRIMARY KEY (stem, path)
);
CREATE INDEX IF NOT EXISTS aliases_by_path ON aliases (path, last);

CREATE TABLE IF NOT EXISTS parts (
    file TEXT PRIMARY KEY, stem TEXT NOT NULL REFERENCES granules ON DELETE CASCADE COLLATE NOCASE, piece TEXT
);
CREATE INDEX IF NOT EXISTS parts_by_granule ON parts (stem);
CREATE INDEX IF NOT EXISTS parts_by_piece ON parts (piece);

-- Sums over each granule's departures: see departures.py. The stem '' stands for all the granules that have expired.
CREATE TABLE IF NOT EXISTS departures (
    stem TEXT NOT NULL COLLATE NOCASE, product TEXT NOT NULL, variable TEXT NOT NULL, units TEXT NOT NULL,
    stage TEXT NOT NULL, size INTEGER NOT NULL, total REAL NOT NULL, squares REAL NOT NULL,
    PRIMARY KEY (stem, product, variable, units, stage)
) WITHOUT ROWID;

-- When each product last had a granule published, and that granule's median time. '' stands for an unknown product.
CREATE TABLE IF NOT EXISTS products (name TEXT PRIMARY KEY, published REAL NOT NULL, observed REAL);

-- A series is the granules that share their windows. `units` is JSON, and gives the units of each variable.
CREATE TABLE IF NOT EXISTS series (
    name TEXT PRIMARY KEY, since REAL NOT NULL, product TEXT NOT NULL DEFAULT '', units TEXT NOT NULL DEFAULT '{}'
);

-- `state` is stale (to be published), current, late (changed after the cut-off) or frozen (retention took its data).
-- `changed` is when its data last changed. It is `incomplete` if it is frozen and lacks a change.
CREATE TABLE IF NOT EXISTS windows (
    series TEXT NOT NULL, end INTEGER NOT NULL, state TEXT NOT NULL, changes INTEGER NOT NULL DEFAULT 0,
    file TEXT, at REAL, changed REAL NOT NULL DEFAULT 0, incomplete INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (series, end)
);
CREATE INDEX IF NOT EXISTS windows_by_state ON windows (state, end);

CREATE TABLE IF NOT EXISTS members (
    series TEXT NOT NULL, end INTEGER NOT NULL, file TEXT NOT NULL REFERENCES parts ON DELETE CASCADE,
    PRIMARY KEY (series, end, file)
);
CREATE INDEX IF NOT EXISTS members_by_part ON members (file);

-- Runs of frozen windows whose rows retention has removed, by their first and last end.
CREATE TABLE IF NOT EXISTS forgotten (
    series TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL, PRIMARY KEY (series, first)
);

-- Hashes of the inputs that have expired, the oldest first: see expired.py. Only a path's latest content has its path.
CREATE TABLE IF NOT EXISTS expired (number INTEGER PRIMARY KEY, content INTEGER, path INTEGER UNIQUE, stamp INTEGER);
CREATE INDEX IF NOT EXISTS expired_by_content ON expired (content);

-- The counts of the rows that retention has removed, so that the folder's totals stay.
CREATE TABLE IF NOT EXISTS totals (
    product TEXT NOT NULL, name TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (product, name)
);

-- Renames and, where `temporary` is NULL, deletions that are decided and may not have happened yet.
CREATE TABLE IF NOT EXISTS moves (number INTEGER PRIMARY KEY, temporary TEXT, target TEXT NOT NULL);

-- Files that never reached their place, and pieces that have gone from it. They are to be made again.
CREATE TABLE IF NOT EXISTS lost (file TEXT PRIMARY KEY);
CREATE VIEW IF NOT EXISTS losses AS
    SELECT lost.file, stem FROM lost CROSS JOIN parts ON parts.file = lost.file OR parts.piece = lost.file;

-- The latest version of each piece of data that WIS2 has announced.
CREATE TABLE IF NOT EXISTS notices (
    name TEXT PRIMARY KEY, published REAL NOT NULL, relation INTEGER NOT NULL, state TEXT NOT NULL, at REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS notices_by_state ON notices (state);

-- The dataset that the data were announced in, '' if none was stated, and the name that they would have without one.
-- Data that format 2 recorded have no row, since their dataset is not known.
CREATE TABLE IF NOT EXISTS datasets (
    name TEXT PRIMARY KEY REFERENCES notices ON DELETE CASCADE, dataset TEXT NOT NULL, plain_name TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS datasets_by_plain_name ON datasets (plain_name);

-- The ways to get that version, as JSON, which is sealed if the link may hold a secret.
-- `due` is NULL for a copy that is not to be tried again.
CREATE TABLE IF NOT EXISTS copies (
    name TEXT NOT NULL REFERENCES notices ON DELETE CASCADE, copy TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0, due REAL, host TEXT NOT NULL DEFAULT '', PRIMARY KEY (name, copy)
);
CREATE INDEX IF NOT EXISTS copies_by_time ON copies (due);

-- Single values, as JSON.
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

PRAGMA user_version = 3;
