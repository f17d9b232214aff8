-- Each `record` is the JSON of its type in `model`; the columns beside it are what queries need.
-- AUTOINCREMENT remembers the highest id after its row is gone, so that no id is used twice.

CREATE TABLE identity (id TEXT NOT NULL) STRICT;
INSERT INTO identity VALUES (lower(hex(randomblob(16))));

CREATE TABLE sessions (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    archived    INTEGER NOT NULL,
    record      TEXT NOT NULL,
    draft       TEXT NOT NULL DEFAULT '',
    environment TEXT
) STRICT;
CREATE INDEX sessions_by_chat ON sessions (record ->> 'chat') WHERE record ->> 'chat' IS NOT NULL;

CREATE TABLE tasks (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    ended   INTEGER, -- when, in microseconds
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_of_session ON tasks (session);
CREATE INDEX tasks_by_end ON tasks (ended);

CREATE TABLE turns (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    task    INTEGER
) STRICT;
CREATE INDEX turns_of_session ON turns (session);

-- The checkpoints of a turn. Times are in microseconds.
CREATE TABLE brackets (
    turn    INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    began   INTEGER NOT NULL,
    seen    INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX brackets_of_session ON brackets (session);
CREATE INDEX brackets_by_end ON brackets (seen);

-- Only those that wait; the log of events has the rest.
CREATE TABLE approvals (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    record  TEXT NOT NULL
) STRICT;

-- The audit log. It outlives its sessions, and each row has the number of the event that told of it.
CREATE TABLE decisions (
    seq     INTEGER PRIMARY KEY,
    session INTEGER NOT NULL,
    denied  INTEGER, -- when, in microseconds
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX decisions_of_session ON decisions (session);
CREATE INDEX denials ON decisions (denied) WHERE denied IS NOT NULL;

CREATE TABLE events (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX events_of_session ON events (session);

-- The events that gave an agent context, and whether its conversation still holds that.
CREATE TABLE contexts (
    seq     INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn    INTEGER,
    held    INTEGER NOT NULL
) STRICT;
CREATE INDEX contexts_of_session ON contexts (session);

-- Every conversation of an agent's that a session has had. `imported` is how many bytes of its file
-- were read, and is null once it has run here: the log then has what the file gains, and its usage is
-- counted for good.
CREATE TABLE threads (
    thread   TEXT PRIMARY KEY,
    session  INTEGER REFERENCES sessions ON DELETE SET NULL,
    imported INTEGER
) STRICT;
CREATE INDEX threads_of_session ON threads (session);

-- Fingerprints of the model's replies whose tokens an import has counted, since a fork's file repeats them.
CREATE TABLE imported_replies (
    reply   INTEGER PRIMARY KEY,
    thread  INTEGER NOT NULL,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE
) STRICT;
CREATE INDEX imported_replies_of_session ON imported_replies (session);

-- It outlives its sessions, except for what was imported, which could be imported again.
CREATE TABLE usage (
    quarter  INTEGER NOT NULL,
    session  INTEGER NOT NULL,
    agent    TEXT NOT NULL,
    imported INTEGER NOT NULL,
    input    INTEGER NOT NULL,
    cached   INTEGER NOT NULL,
    output   INTEGER NOT NULL,
    cost     REAL,
    PRIMARY KEY (quarter, session, agent, imported)
) STRICT, WITHOUT ROWID;

CREATE TABLE rate_limits (
    profile TEXT NOT NULL,
    name    TEXT NOT NULL,
    record  TEXT NOT NULL,
    UNIQUE (profile, name)
) STRICT;

CREATE TABLE images (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    session    INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    media_type TEXT NOT NULL,
    bytes      BLOB NOT NULL
) STRICT;

CREATE TABLE teams (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE schedules (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    record      TEXT NOT NULL,
    environment TEXT
) STRICT;

CREATE TABLE budgets (
    scope  TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL
) STRICT;

-- One row, with when the operator was last seen.
CREATE TABLE presence (
    id     INTEGER PRIMARY KEY CHECK (id = 1),
    record TEXT NOT NULL
) STRICT;

-- One row, with all windows and panes.
CREATE TABLE desktop (
    id     INTEGER PRIMARY KEY CHECK (id = 1),
    record TEXT NOT NULL
) STRICT;

CREATE TABLE trust (
    workspace TEXT NOT NULL UNIQUE,
    trusted   INTEGER NOT NULL
) STRICT;

CREATE TABLE catalogs (
    agent  TEXT NOT NULL,
    cwd    TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (agent, cwd)
) STRICT;

-- The replies to the latest requests that changed something, by the client's key.
CREATE TABLE replies (
    key    TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL
) STRICT;

-- What came from a channel. `record` is null once it is handled, and the row stays for a while, to know a redelivery.
CREATE TABLE inbox (
    channel TEXT NOT NULL,
    message TEXT NOT NULL,
    at      INTEGER NOT NULL,
    record  TEXT,
    UNIQUE (channel, message)
) STRICT;
CREATE INDEX inbox_by_age ON inbox (at);
CREATE INDEX inbox_open ON inbox (channel) WHERE record IS NOT NULL;

CREATE TABLE outbox (
    id      TEXT NOT NULL UNIQUE,
    channel TEXT NOT NULL,
    card    TEXT UNIQUE,
    record  TEXT NOT NULL
) STRICT;

-- Cards that may still change, with the service's id of each once it is posted.
CREATE TABLE cards (
    id     TEXT NOT NULL UNIQUE,
    thread TEXT NOT NULL,
    posted TEXT
) STRICT;

CREATE TABLE chat_threads (
    thread TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL
) STRICT;

-- What a service wants to be handed back, such as a cursor.
CREATE TABLE channel_notes (
    name  TEXT NOT NULL UNIQUE,
    value TEXT NOT NULL
) STRICT;
