-- Each command that names a session looks it up here.
CREATE INDEX sessions_by_name ON sessions (record ->> 'name');
