-- What the operator has chosen for each project.
CREATE TABLE preferences (
    project TEXT NOT NULL UNIQUE,
    record  TEXT NOT NULL
) STRICT;
