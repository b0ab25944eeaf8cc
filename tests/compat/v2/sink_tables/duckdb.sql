-- What the load of a file left, with the identity of its table.
CREATE TABLE orders (id BIGINT);
INSERT INTO orders VALUES (1), (2);
COMMENT ON TABLE orders IS '[headrace 9a38475cca956330]';
CREATE TABLE headrace_sink_metadata (key TEXT, value TEXT);
INSERT INTO headrace_sink_metadata VALUES ('version', '1');
CREATE TABLE headrace_sink_label (
  label TEXT NOT NULL, table_key TEXT NOT NULL, table_name TEXT NOT NULL, fingerprint TEXT NOT NULL,
  row_count BIGINT NOT NULL, byte_count BIGINT NOT NULL, committed_at BIGINT NOT NULL, attempt BIGINT,
  PRIMARY KEY (label, table_key));
INSERT INTO headrace_sink_label VALUES
  ('file', '"main"."orders"', 'orders', 'files2:76f8545fcb2457291c1ec9d071c27f17', 2, 192, 9223372036854775807, 8289505946355774895);
CREATE TABLE headrace_sink_position (
  table_key TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (table_key, name));
INSERT INTO headrace_sink_position VALUES ('"main"."orders"', '%table', '9a38475cca956330');
