-- The version of the importer that read a conversation. One that an older version read is read again.
ALTER TABLE threads ADD COLUMN importer INTEGER NOT NULL DEFAULT 0;
