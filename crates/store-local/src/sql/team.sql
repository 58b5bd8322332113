-- What only a tower needs of flight state, since it has many users and many lanes.

CREATE INDEX lanes_by_time ON lanes (project, at, id);

-- `cost_sums` for parts of a day, with a project's series merged. Usage that has no price is kept
-- apart under its model, to be priced later. For all other usage `unpriced_model` is empty.
CREATE TABLE merged_cost_sums (
  project TEXT NOT NULL,
  span BIGINT NOT NULL,
  slot BIGINT NOT NULL,
  unpriced_model TEXT NOT NULL,
  records BIGINT NOT NULL,
  input BIGINT NOT NULL,
  output BIGINT NOT NULL,
  cache_read BIGINT NOT NULL,
  cache_write_5m BIGINT NOT NULL,
  cache_write_1h BIGINT NOT NULL,
  micros BIGINT NOT NULL,
  PRIMARY KEY (project, span, slot, unpriced_model)
) WITHOUT ROWID;
