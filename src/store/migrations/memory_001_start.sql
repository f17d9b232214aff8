-- A scope is the number of a project, or 0 for what is global. Times are in seconds.
CREATE TABLE projects (
    id   INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE
) STRICT;

-- Each `record` is the JSON of an `Entry`. Entries with one `identity` say the same.
CREATE TABLE entries (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    scope      INTEGER NOT NULL,
    state      TEXT NOT NULL,
    kind       TEXT NOT NULL,
    at         INTEGER NOT NULL,
    expires    INTEGER,
    identity   INTEGER NOT NULL,
    supersedes INTEGER,
    document   INTEGER REFERENCES documents ON DELETE CASCADE,
    record     TEXT NOT NULL
) STRICT;
CREATE INDEX entries_alike ON entries (scope, identity, at) WHERE document IS NULL;
CREATE INDEX entries_proposed ON entries (id) WHERE state = 'proposed';
CREATE INDEX entries_standing ON entries (scope) WHERE state = 'active' AND kind = 'constraint';
CREATE INDEX entries_superseding ON entries (supersedes) WHERE supersedes IS NOT NULL;
CREATE INDEX entries_of_document ON entries (document) WHERE document IS NOT NULL;

CREATE TABLE links (
    entry  INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    other  INTEGER NOT NULL,
    weight REAL NOT NULL,
    PRIMARY KEY (entry, other)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_back ON links (other);

-- What ranking needs of each entry that can be recalled. It is narrow, since it is read whole.
CREATE TABLE cards (
    entry    INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,
    scope    INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    expires  INTEGER,
    terms    INTEGER NOT NULL,
    source   INTEGER,
    speaker  TEXT,
    embedded INTEGER NOT NULL DEFAULT FALSE
) STRICT;
CREATE INDEX cards_unembedded ON cards (entry) WHERE NOT embedded;

-- Its words are stemmed already, and each begins with its scope, so no other project's are ever read.
CREATE VIRTUAL TABLE words USING fts5(terms, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii');
CREATE TRIGGER card_removed AFTER DELETE ON cards BEGIN
    DELETE FROM words WHERE rowid = old.entry;
END;

-- `sketch` has the signs of the first 256 parts of the vector, and `vector` a signed byte for each part.
CREATE TABLE vectors (
    entry  INTEGER PRIMARY KEY REFERENCES cards ON DELETE CASCADE,
    sketch BLOB NOT NULL,
    vector BLOB NOT NULL
) STRICT;
CREATE TABLE embedder (model TEXT NOT NULL) STRICT;
INSERT INTO embedder VALUES ('');

CREATE TABLE folders (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    scope INTEGER NOT NULL,
    path  TEXT NOT NULL,
    UNIQUE (scope, path)
) STRICT;

-- The files of knowledge folders. `name` is what a [[wiki link]] says, and `stamp` tells of a change.
CREATE TABLE documents (
    id     INTEGER PRIMARY KEY,
    folder INTEGER NOT NULL REFERENCES folders ON DELETE CASCADE,
    path   TEXT NOT NULL,
    name   TEXT NOT NULL,
    stamp  INTEGER NOT NULL,
    UNIQUE (folder, path)
) STRICT;
CREATE INDEX documents_by_name ON documents (name);

CREATE TABLE versions (
    path        TEXT NOT NULL,
    number      INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    cause       TEXT NOT NULL,
    fingerprint INTEGER NOT NULL,
    content     BLOB NOT NULL,
    UNIQUE (path, number)
) STRICT;

CREATE TABLE drafts (
    path   TEXT PRIMARY KEY,
    editor INTEGER NOT NULL,
    base   INTEGER NOT NULL,
    text   TEXT NOT NULL
) STRICT;
