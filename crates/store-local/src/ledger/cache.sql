-- What can be worked out again if it is lost, such as how far each transcript has been read.
CREATE TABLE cache (
  key TEXT PRIMARY KEY,
  value TEXT NOT NULL
) WITHOUT ROWID;
