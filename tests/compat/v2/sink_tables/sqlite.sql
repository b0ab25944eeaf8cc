-- What the load of a file left, with the identity of its table.
CREATE TABLE orders (id INTEGER);
INSERT INTO orders VALUES (1), (2);
CREATE INDEX headrace_table_53b5c1bb5200167f4d5a9c6814b8148f ON orders (0 + 0) WHERE 0;
CREATE TABLE headrace_sink_metadata (key TEXT, value TEXT);
INSERT INTO headrace_sink_metadata VALUES ('version', '1');
CREATE TABLE headrace_sink_label (
  label TEXT NOT NULL, table_key TEXT NOT NULL, table_name TEXT NOT NULL, fingerprint TEXT NOT NULL,
  row_count BIGINT NOT NULL, byte_count BIGINT NOT NULL, committed_at BIGINT NOT NULL, attempt BIGINT,
  PRIMARY KEY (label, table_key));
INSERT INTO headrace_sink_label VALUES
  ('file', 'orders', 'orders', 'files2:76f8545fcb2457291c1ec9d071c27f17', 2, 192, 9223372036854775807, 7479378314359946909);
CREATE TABLE headrace_sink_position (
  table_key TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (table_key, name));
INSERT INTO headrace_sink_position VALUES ('orders', '%table', 'headrace_table_53b5c1bb5200167f4d5a9c6814b8148f');
