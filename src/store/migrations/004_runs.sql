-- The sessions that have a process, with all that the next daemon needs to take it over.
CREATE TABLE runs (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    record  TEXT NOT NULL
) STRICT;

-- Who gets the answer. A request without one is withdrawn when a daemon starts.
ALTER TABLE approvals ADD COLUMN asker TEXT;
