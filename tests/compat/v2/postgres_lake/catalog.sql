CREATE TABLE ducklake_column (
    column_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    table_id bigint,
    column_order bigint,
    column_name character varying,
    column_type character varying,
    initial_default character varying,
    default_value character varying,
    nulls_allowed boolean,
    parent_column bigint,
    default_value_type character varying,
    default_value_dialect character varying
);
CREATE TABLE ducklake_column_mapping (
    mapping_id bigint,
    table_id bigint,
    type character varying
);
CREATE TABLE ducklake_column_tag (
    table_id bigint,
    column_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    key character varying,
    value character varying
);
CREATE TABLE ducklake_data_file (
    data_file_id bigint NOT NULL,
    table_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    file_order bigint,
    path character varying,
    path_is_relative boolean,
    file_format character varying,
    record_count bigint,
    file_size_bytes bigint,
    footer_size bigint,
    row_id_start bigint,
    partition_id bigint,
    encryption_key character varying,
    mapping_id bigint,
    partial_max bigint
);
CREATE TABLE ducklake_delete_file (
    delete_file_id bigint NOT NULL,
    table_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    data_file_id bigint,
    path character varying,
    path_is_relative boolean,
    format character varying,
    delete_count bigint,
    file_size_bytes bigint,
    footer_size bigint,
    encryption_key character varying,
    partial_max bigint
);
CREATE TABLE ducklake_file_column_stats (
    data_file_id bigint,
    table_id bigint,
    column_id bigint,
    column_size_bytes bigint,
    value_count bigint,
    null_count bigint,
    min_value character varying,
    max_value character varying,
    contains_nan boolean,
    extra_stats character varying
);
CREATE TABLE ducklake_file_partition_value (
    data_file_id bigint,
    table_id bigint,
    partition_key_index bigint,
    partition_value character varying
);
CREATE TABLE ducklake_file_variant_stats (
    data_file_id bigint,
    table_id bigint,
    column_id bigint,
    variant_path character varying,
    shredded_type character varying,
    column_size_bytes bigint,
    value_count bigint,
    null_count bigint,
    min_value character varying,
    max_value character varying,
    contains_nan boolean,
    extra_stats character varying
);
CREATE TABLE ducklake_files_scheduled_for_deletion (
    data_file_id bigint,
    path character varying,
    path_is_relative boolean,
    schedule_start timestamp with time zone
);
CREATE TABLE ducklake_inlined_data_12_12 (
    row_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    item bytea,
    pieces integer
);
CREATE TABLE ducklake_inlined_data_4_4 (
    row_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    id bigint,
    amount bigint
);
CREATE TABLE ducklake_inlined_data_5_6 (
    row_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    id integer,
    seq integer,
    name bytea,
    city bytea
);
CREATE TABLE ducklake_inlined_data_8_9 (
    row_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    id bigint
);
CREATE TABLE ducklake_inlined_data_9_9 (
    row_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    of bigint,
    name bytea
);
CREATE TABLE ducklake_inlined_data_tables (
    table_id bigint,
    table_name character varying,
    schema_version bigint
);
CREATE TABLE ducklake_inlined_delete_12 (
    file_id bigint,
    row_id bigint,
    begin_snapshot bigint
);
CREATE TABLE ducklake_inlined_delete_5 (
    file_id bigint,
    row_id bigint,
    begin_snapshot bigint
);
CREATE TABLE ducklake_macro (
    schema_id bigint,
    macro_id bigint,
    macro_name character varying,
    begin_snapshot bigint,
    end_snapshot bigint
);
CREATE TABLE ducklake_macro_impl (
    macro_id bigint,
    impl_id bigint,
    dialect character varying,
    sql character varying,
    type character varying
);
CREATE TABLE ducklake_macro_parameters (
    macro_id bigint,
    impl_id bigint,
    column_id bigint,
    parameter_name character varying,
    parameter_type character varying,
    default_value character varying,
    default_value_type character varying
);
CREATE TABLE ducklake_metadata (
    key character varying,
    value character varying,
    scope character varying,
    scope_id bigint
);
CREATE TABLE ducklake_name_mapping (
    mapping_id bigint,
    column_id bigint,
    source_name character varying,
    target_field_id bigint,
    parent_column bigint,
    is_partition boolean
);
CREATE TABLE ducklake_partition_column (
    partition_id bigint,
    table_id bigint,
    partition_key_index bigint,
    column_id bigint,
    transform character varying
);
CREATE TABLE ducklake_partition_info (
    partition_id bigint,
    table_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint
);
CREATE TABLE ducklake_schema (
    schema_id bigint NOT NULL,
    schema_uuid uuid,
    begin_snapshot bigint,
    end_snapshot bigint,
    schema_name character varying,
    path character varying,
    path_is_relative boolean
);
CREATE TABLE ducklake_schema_versions (
    begin_snapshot bigint,
    schema_version bigint,
    table_id bigint
);
CREATE TABLE ducklake_snapshot (
    snapshot_id bigint NOT NULL,
    snapshot_time timestamp with time zone,
    schema_version bigint,
    next_catalog_id bigint,
    next_file_id bigint
);
CREATE TABLE ducklake_snapshot_changes (
    snapshot_id bigint NOT NULL,
    changes_made character varying,
    author character varying,
    commit_message character varying,
    commit_extra_info character varying
);
CREATE TABLE ducklake_sort_expression (
    sort_id bigint,
    table_id bigint,
    sort_key_index bigint,
    expression character varying,
    dialect character varying,
    sort_direction character varying,
    null_order character varying
);
CREATE TABLE ducklake_sort_info (
    sort_id bigint,
    table_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint
);
CREATE TABLE ducklake_table (
    table_id bigint,
    table_uuid uuid,
    begin_snapshot bigint,
    end_snapshot bigint,
    schema_id bigint,
    table_name character varying,
    path character varying,
    path_is_relative boolean
);
CREATE TABLE ducklake_table_column_stats (
    table_id bigint,
    column_id bigint,
    contains_null boolean,
    contains_nan boolean,
    min_value character varying,
    max_value character varying,
    extra_stats character varying
);
CREATE TABLE ducklake_table_stats (
    table_id bigint,
    record_count bigint,
    next_row_id bigint,
    file_size_bytes bigint
);
CREATE TABLE ducklake_tag (
    object_id bigint,
    begin_snapshot bigint,
    end_snapshot bigint,
    key character varying,
    value character varying
);
CREATE TABLE ducklake_view (
    view_id bigint,
    view_uuid uuid,
    begin_snapshot bigint,
    end_snapshot bigint,
    schema_id bigint,
    view_name character varying,
    dialect character varying,
    sql character varying,
    column_aliases character varying
);
CREATE TABLE headrace_committed_attempt (
    attempt bigint,
    table_id bigint,
    label bytea,
    expires_at bigint
);
CREATE TABLE headrace_deleted_key (
    table_id bigint NOT NULL,
    key_bytes bytea NOT NULL,
    sequence_bytes bytea,
    expires_at bigint,
    snapshot_id bigint
);
CREATE TABLE headrace_ended_deleted_key (
    table_id bigint NOT NULL,
    end_snapshot bigint NOT NULL,
    key_bytes bytea NOT NULL,
    sequence_bytes bytea,
    expires_at bigint,
    begin_snapshot bigint
);
CREATE TABLE headrace_file (
    data_file_id bigint NOT NULL,
    first_row_id bigint,
    last_row_id bigint,
    sorted_by character varying,
    run_id bigint
);
CREATE TABLE headrace_guessed_column (
    table_id bigint NOT NULL,
    column_id bigint NOT NULL
);
CREATE TABLE headrace_kept_label (
    table_id bigint NOT NULL,
    label bytea NOT NULL,
    fingerprint bytea,
    row_count bigint,
    byte_count bigint,
    attempt bigint,
    snapshot_id bigint NOT NULL,
    is_part bigint NOT NULL
);
CREATE TABLE headrace_key (
    table_id bigint NOT NULL,
    key_columns character varying,
    sequence_column bigint,
    buckets bigint,
    column_types character varying,
    committed_version bigint,
    published_version bigint,
    checked_snapshot bigint,
    has_foreign_rows bigint,
    unique_since bigint
);
CREATE TABLE headrace_key_index (
    data_file_id bigint NOT NULL,
    table_id bigint,
    path character varying,
    byte_count bigint
);
CREATE TABLE headrace_label_index (
    hash bigint NOT NULL,
    log_id bigint NOT NULL
);
CREATE TABLE headrace_label_log (
    log_id bigint NOT NULL,
    table_id bigint,
    snapshot_id bigint,
    expires_at bigint,
    indexed_through bigint,
    round_through bigint,
    round_hash bigint,
    labels bytea
);
CREATE TABLE headrace_lease (
    name character varying NOT NULL,
    writer_id bigint,
    epoch bigint,
    expires_at bigint,
    note character varying
);
CREATE TABLE headrace_metadata (
    key character varying NOT NULL,
    value character varying
);
CREATE TABLE headrace_position (
    table_id bigint NOT NULL,
    name bytea NOT NULL,
    value bytea
);
CREATE TABLE headrace_position_before (
    table_id bigint NOT NULL,
    snapshot_id bigint NOT NULL,
    version bigint NOT NULL,
    name bytea NOT NULL,
    value bytea
);
CREATE TABLE headrace_prepared (
    table_id bigint NOT NULL,
    label bytea NOT NULL,
    fingerprint bytea,
    row_count bigint,
    byte_count bigint,
    expires_at bigint,
    staging_id character varying,
    table_columns character varying,
    replaces bigint,
    position_name bytea,
    position_expected bytea,
    position_value bytea,
    attempt bigint,
    keep_label bigint,
    is_partial bigint,
    transaction_id character varying,
    user_name bytea,
    source bytea
);
CREATE TABLE headrace_prepared_file (
    staging_id character varying NOT NULL,
    file_index bigint NOT NULL,
    name character varying,
    row_count bigint,
    byte_count bigint,
    footer_size bigint,
    sorted_by character varying
);
CREATE TABLE headrace_prepared_stats (
    staging_id character varying NOT NULL,
    file_index bigint NOT NULL,
    column_id bigint NOT NULL,
    byte_count bigint,
    value_count bigint,
    null_count bigint,
    min_value character varying,
    max_value character varying,
    contains_nan bigint
);
CREATE TABLE headrace_purge (
    table_id bigint NOT NULL,
    snapshot_id bigint,
    expired_at bigint
);
CREATE TABLE headrace_restore (
    table_id bigint NOT NULL,
    snapshot_id bigint NOT NULL,
    restored_snapshot bigint
);
CREATE TABLE headrace_version (
    table_id bigint,
    version bigint,
    replaces bigint,
    load_count bigint,
    row_count bigint,
    log_id bigint,
    committed_at bigint,
    byte_count bigint,
    packed bytea,
    checksum bigint,
    is_partial bigint,
    load_notes character varying
);
CREATE TABLE headrace_version_file (
    table_id bigint NOT NULL,
    version bigint NOT NULL,
    file_index bigint NOT NULL,
    staging_id character varying,
    name character varying,
    row_count bigint
);
CREATE TABLE headrace_writer (
    writer_id bigint NOT NULL,
    last_commit bigint,
    committed_at bigint
);
INSERT INTO ducklake_column VALUES
	(2, 1, NULL, 1, 2, 'day', 'date', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(3, 1, NULL, 1, 3, 'shop', 'varchar', NULL, 'web', true, NULL, 'literal', 'duckdb'),
	(1, 1, 4, 1, 1, 'id', 'int32', NULL, 'NULL', false, NULL, 'literal', 'duckdb'),
	(1, 4, NULL, 1, 1, 'id', 'varchar', NULL, 'NULL', false, NULL, 'literal', 'duckdb'),
	(1, 7, NULL, 4, 1, 'id', 'int64', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(2, 7, NULL, 4, 2, 'amount', 'int64', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(1, 11, NULL, 5, 1, 'id', 'int32', NULL, 'NULL', false, NULL, 'literal', 'duckdb'),
	(2, 11, NULL, 5, 2, 'seq', 'int32', NULL, 'NULL', false, NULL, 'literal', 'duckdb'),
	(3, 11, NULL, 5, 3, 'name', 'varchar', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(4, 11, NULL, 5, 4, 'city', 'varchar', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(1, 17, NULL, 8, 1, 'id', 'int64', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(1, 17, NULL, 9, 1, 'of', 'int64', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(2, 17, NULL, 9, 2, 'name', 'varchar', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(1, 19, NULL, 11, 1, 'unused', 'boolean', NULL, 'NULL', true, NULL, 'literal', 'duckdb'),
	(1, 20, NULL, 12, 1, 'item', 'varchar', NULL, 'NULL', false, NULL, 'literal', 'duckdb'),
	(2, 20, NULL, 12, 2, 'pieces', 'int32', NULL, 'NULL', true, NULL, 'literal', 'duckdb');
INSERT INTO ducklake_data_file VALUES
	(0, 1, 2, 4, NULL, 'month=1/ducklake-726aa329b978549060371cb152df348c-00001.parquet', true, 'parquet', 1, 530, 340, 0, 3, NULL, NULL, NULL),
	(1, 1, 2, 4, NULL, 'month=2/ducklake-726aa329b978549060371cb152df348c-00002.parquet', true, 'parquet', 1, 530, 340, 1, 3, NULL, NULL, NULL),
	(2, 1, 3, 4, NULL, 'month=2/ducklake-de1448d46dcb2f13e405839dfce423e4-00001.parquet', true, 'parquet', 1, 535, 344, 2, 3, NULL, NULL, NULL),
	(4, 1, 4, NULL, NULL, 'month=2/ducklake-137bd9a6b0cbc690a72c440f59c136c7-00001.parquet', true, 'parquet', 1, 740, 486, NULL, 3, NULL, NULL, NULL),
	(5, 1, 4, NULL, NULL, 'month=2/ducklake-137bd9a6b0cbc690a72c440f59c136c7-00002.parquet', true, 'parquet', 1, 745, 490, NULL, 3, NULL, NULL, NULL),
	(3, 1, 4, 5, NULL, 'month=1/ducklake-137bd9a6b0cbc690a72c440f59c136c7-00000.parquet', true, 'parquet', 1, 740, 486, NULL, 3, NULL, NULL, NULL),
	(7, 1, 5, NULL, NULL, 'month=1/ducklake-07f2c9d9f42e16ca718dd0036f804245-00001.parquet', true, 'parquet', 1, 517, 324, 3, 3, NULL, NULL, NULL),
	(11, 4, 7, 9, NULL, 'ducklake-967fc8656194471f2b2c4f55c440accc-00001.parquet', true, 'parquet', 1, 904, 641, NULL, NULL, NULL, NULL, 7),
	(13, 4, 7, NULL, NULL, 'ducklake-967fc8656194471f2b2c4f55c440accc-00000.parquet', true, 'parquet', 1, 666, 465, 0, NULL, NULL, NULL, NULL),
	(16, 5, 12, 16, NULL, 'bucket=0/ducklake-926ae7c57b84d6dc7ba039bfda105cc3-00000.parquet', true, 'parquet', 3, 1011, 713, NULL, 7, NULL, NULL, 13),
	(22, 8, 18, NULL, NULL, 'ducklake-7635851368e356dfbb62d07efa633033-00000.parquet', true, 'parquet', 1, 247, 173, 1, NULL, NULL, NULL, NULL),
	(23, 9, 18, NULL, NULL, 'ducklake-5a0f4947812a897d97d5526762e9a3dd-00000.parquet', true, 'parquet', 1, 418, 276, 1, NULL, NULL, NULL, NULL),
	(25, 5, 16, 17, NULL, 'bucket=0/ducklake-b98b4a0bb147268d6f58cca3d5153be4-00001.parquet', true, 'parquet', 1, 1159, 778, NULL, 7, NULL, NULL, 16),
	(27, 5, 16, NULL, NULL, 'bucket=0/ducklake-b98b4a0bb147268d6f58cca3d5153be4-00000.parquet', true, 'parquet', 2, 775, 548, NULL, 7, NULL, NULL, NULL);
INSERT INTO ducklake_delete_file VALUES
	(12, 4, 8, 9, 11, 'ducklake-967fc8656194471f2b2c4f55c440accc-00002.parquet', true, 'parquet', 1, 713, 483, NULL, NULL),
	(17, 5, 13, 16, 16, 'ducklake-926ae7c57b84d6dc7ba039bfda105cc3-00001.parquet', true, 'parquet', 2, 913, 655, NULL, 14),
	(26, 5, 16, 17, 25, 'ducklake-b98b4a0bb147268d6f58cca3d5153be4-00002.parquet', true, 'parquet', 1, 740, 501, NULL, NULL);
INSERT INTO ducklake_file_column_stats VALUES
	(0, 1, 1, 59, 1, 0, '1', '1', NULL, NULL),
	(0, 1, 2, 59, 1, 0, '2024-01-05', '2024-01-05', NULL, NULL),
	(0, 1, 3, 60, 1, 0, 'a', 'a', NULL, NULL),
	(1, 1, 1, 59, 1, 0, '2', '2', NULL, NULL),
	(1, 1, 2, 59, 1, 0, '2024-02-06', '2024-02-06', NULL, NULL),
	(1, 1, 3, 60, 1, 0, 'B', 'B', NULL, NULL),
	(2, 1, 1, 58, 1, 0, '3', '3', NULL, NULL),
	(2, 1, 2, 59, 1, 0, '2024-02-07', '2024-02-07', NULL, NULL),
	(2, 1, 3, 62, 1, 0, 'web', 'web', NULL, NULL),
	(3, 1, 1, 60, 1, 0, '1', '1', NULL, NULL),
	(3, 1, 2, 59, 1, 0, '2024-01-05', '2024-01-05', NULL, NULL),
	(3, 1, 3, 60, 1, 0, 'a', 'a', NULL, NULL),
	(4, 1, 1, 60, 1, 0, '2', '2', NULL, NULL),
	(4, 1, 2, 59, 1, 0, '2024-02-06', '2024-02-06', NULL, NULL),
	(4, 1, 3, 60, 1, 0, 'B', 'B', NULL, NULL),
	(5, 1, 1, 60, 1, 0, '3', '3', NULL, NULL),
	(5, 1, 2, 59, 1, 0, '2024-02-07', '2024-02-07', NULL, NULL),
	(5, 1, 3, 62, 1, 0, 'web', 'web', NULL, NULL),
	(7, 1, 1, 60, 1, 0, '4', '4', NULL, NULL),
	(7, 1, 2, 59, 1, 0, '2024-01-08', '2024-01-08', NULL, NULL),
	(7, 1, 3, 62, 1, 0, 'web', 'web', NULL, NULL),
	(11, 4, 1, 62, 1, 0, '2', '2', NULL, NULL),
	(11, 4, 2, 63, 1, 0, '6', '6', NULL, NULL),
	(13, 4, 1, 63, 1, 0, '1', '1', NULL, NULL),
	(13, 4, 2, 63, 1, 0, '5', '5', NULL, NULL),
	(16, 5, 1, 43, 3, 0, '1', '2', NULL, NULL),
	(16, 5, 2, 43, 3, 0, '10', '11', NULL, NULL),
	(16, 5, 3, 50, 3, 0, 'Ann', 'Bob', NULL, NULL),
	(16, 5, 4, 52, 3, 0, 'Bern', 'Rome', NULL, NULL),
	(22, 8, 1, 62, 1, 0, '2', '2', NULL, NULL),
	(23, 9, 1, 62, 1, 0, '2', '2', NULL, NULL),
	(23, 9, 2, 68, 1, 0, 'two steps', 'two steps', NULL, NULL),
	(25, 5, 1, 59, 1, 0, '1', '1', NULL, NULL),
	(25, 5, 2, 59, 1, 0, '10', '10', NULL, NULL),
	(25, 5, 3, 62, 1, 0, 'Ann', 'Ann', NULL, NULL),
	(25, 5, 4, 63, 1, 0, 'Oslo', 'Oslo', NULL, NULL),
	(27, 5, 1, 39, 2, 0, '1', '2', NULL, NULL),
	(27, 5, 2, 39, 2, 0, '10', '11', NULL, NULL),
	(27, 5, 3, 47, 2, 0, 'Ann', 'Bob', NULL, NULL),
	(27, 5, 4, 49, 2, 0, 'Bern', 'Rome', NULL, NULL);
INSERT INTO ducklake_file_partition_value VALUES
	(0, 1, 0, '1'),
	(1, 1, 0, '2'),
	(2, 1, 0, '2'),
	(3, 1, 0, '1'),
	(4, 1, 0, '2'),
	(5, 1, 0, '2'),
	(7, 1, 0, '1'),
	(16, 5, 0, '0'),
	(25, 5, 0, '0'),
	(27, 5, 0, '0');
INSERT INTO ducklake_files_scheduled_for_deletion VALUES
	(10, 'main/inbox/ducklake-925567ed729db71ebd6df5b5232c4d79-00001.parquet', true, '2027-01-02 05:19:31.120376+00'),
	(9, 'main/inbox/ducklake-925567ed729db71ebd6df5b5232c4d79-00000.parquet', true, '2027-01-02 05:19:31.121312+00'),
	(18, 'main/users/bucket=0/ducklake-c79a0c6a0a5a4a27850d37baf31cc724-00000.parquet', true, '2027-01-02 05:19:31.318225+00');
INSERT INTO ducklake_inlined_data_12_12 VALUES
	(0, 21, NULL, '\x746561', 9);
INSERT INTO ducklake_inlined_data_8_9 VALUES
	(0, 17, NULL, 1);
INSERT INTO ducklake_inlined_data_9_9 VALUES
	(0, 17, NULL, 1, '\x736d616c6c');
INSERT INTO ducklake_inlined_data_tables VALUES
	(4, 'ducklake_inlined_data_4_4', 4),
	(5, 'ducklake_inlined_data_5_6', 6),
	(8, 'ducklake_inlined_data_8_9', 9),
	(9, 'ducklake_inlined_data_9_9', 9),
	(12, 'ducklake_inlined_data_12_12', 12);
INSERT INTO ducklake_metadata VALUES
	('version', '1.0', NULL, NULL),
	('created_by', 'Headrace 0.2.0', NULL, NULL),
	('encrypted', 'false', NULL, NULL),
	('data_inlining_row_limit', '0', 'table', 1),
	('on_new_column', 'add', 'table', 1),
	('time_precision', 'truncate', 'table', 1),
	('data_path', 'data/', NULL, NULL);
INSERT INTO ducklake_partition_column VALUES
	(3, 1, 0, 2, 'month'),
	(7, 5, 0, 1, 'bucket(1)'),
	(14, 12, 0, 1, 'bucket(1)');
INSERT INTO ducklake_partition_info VALUES
	(3, 1, 1, NULL),
	(7, 5, 11, NULL),
	(14, 12, 20, NULL);
INSERT INTO ducklake_schema VALUES
	(0, 'dd547f3c-24c7-40a1-807e-7618580eea61', 0, NULL, 'main', 'main/', true),
	(10, 'af347b22-9b95-4ced-89a8-ba63f1c745eb', 19, NULL, 'headrace', 'headrace/', true);
INSERT INTO ducklake_schema_versions VALUES
	(1, 1, 1),
	(4, 2, 1),
	(7, 4, 4),
	(11, 5, 5),
	(12, 6, 5),
	(17, 9, 8),
	(17, 9, 9),
	(19, 10, 11),
	(20, 11, 12),
	(21, 12, 12);
INSERT INTO ducklake_snapshot VALUES
	(0, '2027-01-02 05:19:30.6718+00', 0, 1, 0),
	(1, '2027-01-02 05:19:30.771455+00', 1, 4, 0),
	(2, '2027-01-02 05:19:30.791937+00', 1, 4, 2),
	(3, '2027-01-02 05:19:31.012655+00', 1, 4, 3),
	(4, '2027-01-02 05:19:31.031104+00', 2, 4, 7),
	(5, '2027-01-02 05:19:31.042146+00', 2, 4, 8),
	(6, '2027-01-02 05:19:31.045692+00', 3, 4, 8),
	(7, '2027-01-02 05:19:31.094402+00', 4, 5, 9),
	(8, '2027-01-02 05:19:31.101888+00', 4, 5, 9),
	(9, '2027-01-02 05:19:31.109661+00', 4, 5, 11),
	(10, '2027-01-02 05:19:31.121737+00', 4, 5, 14),
	(11, '2027-01-02 05:19:31.127873+00', 5, 8, 14),
	(12, '2027-01-02 05:19:31.151641+00', 6, 8, 15),
	(13, '2027-01-02 05:19:31.160396+00', 7, 8, 16),
	(14, '2027-01-02 05:19:31.16621+00', 7, 8, 16),
	(15, '2027-01-02 05:19:31.176101+00', 8, 8, 18),
	(16, '2027-01-02 05:19:31.190171+00', 8, 8, 20),
	(17, '2027-01-02 05:19:31.197337+00', 9, 10, 22),
	(18, '2027-01-02 05:19:31.212067+00', 9, 10, 24),
	(19, '2027-01-02 05:19:31.241161+00', 10, 12, 24),
	(20, '2027-01-02 05:19:31.267174+00', 11, 15, 24),
	(21, '2027-01-02 05:19:31.277967+00', 12, 15, 25),
	(22, '2027-01-02 05:19:31.318805+00', 12, 15, 28);
INSERT INTO ducklake_snapshot_changes VALUES
	(0, 'created_schema:"main"', 'root', NULL, NULL),
	(1, 'created_table:"main"."draft"', 'root', 'pinned', NULL),
	(2, 'inserted_into_table:1', 'root', 'pinned', 'headrace	1	load	1	2	root	sales.csv	file
'),
	(3, 'inserted_into_table:1', 'root', 'pinned', 'headrace	1	load	1	1	root	by hand	frame
'),
	(4, 'rewrite_delete:1,inlined_delete:1,altered_table:1', 'root', 'pinned', NULL),
	(5, 'deleted_from_table:1,inlined_delete:1,rewrite_delete:1,inserted_into_table:1', 'root', 'pinned', 'headrace	1	replace	1	1	root	pyarrow Table	01a2d4d6b6d9d4934b6c8a0d46336a7e
'),
	(6, 'created_table:"main"."sales",altered_table:1', 'root', 'pinned', NULL),
	(7, 'created_table:"main"."inbox",inlined_insert:4,inserted_into_table:4', 'root', 'pinned', 'headrace	4	load	1	2	root	s3://lake/pinned/first.csv	01a2d4d6b6e6bf65781fb8effb6343ab
'),
	(8, 'deleted_from_table:4,inlined_delete:4,rewrite_delete:4', 'root', 'pinned', NULL),
	(9, 'inline_flush:4', 'root', 'pinned', NULL),
	(10, 'merge_adjacent:4,inlined_delete:4', 'root', 'pinned', NULL),
	(11, 'created_table:"main"."users"', 'root', 'pinned', NULL),
	(12, 'inlined_insert:5,deleted_from_table:5,inlined_delete:5,rewrite_delete:5', 'root', 'pinned', 'headrace	5	upsert	1	3	root	pyarrow Table	01a2d4d6b738416adfa9aa9c1a9e5e54
'),
	(13, 'deleted_from_table:5,inlined_delete:5,rewrite_delete:5,inlined_insert:5', 'root', 'pinned', 'headrace	5	upsert	1	1	root	pyarrow Table	01a2d4d6b751467883689a61db8de55f
'),
	(14, 'deleted_from_table:5,inlined_delete:5,rewrite_delete:5', 'root', 'pinned', 'headrace	5	upsert	1	2	root	pyarrow Table	undone
'),
	(15, 'inline_flush:5', 'root', 'pinned', NULL),
	(16, 'deleted_from_table:5,inlined_delete:5,rewrite_delete:5,inserted_into_table:5,altered_table:5', 'root', 'pinned', 'headrace	5	restore	0	0	root	snapshot 13	
'),
	(17, 'created_table:"main"."orders",inlined_insert:8,created_table:"main"."items",inlined_insert:9', 'root', 'pinned', 'headrace	8	load	1	1	root		small
headrace	9	load	1	1	root		small
'),
	(18, 'inserted_into_table:8,inserted_into_table:9', 'root', 'pinned', 'headrace	8	load	1	1			two steps
headrace	9	load	1	1			two steps
'),
	(19, 'created_schema:"headrace",created_table:"headrace"."replication"', 'root', 'pinned', 'headrace	11	load	1	0	root	replication	01a2d4d6b7a660924adedc1b99a0a025
'),
	(20, 'created_table:"main"."stock"', 'root', 'pinned', NULL),
	(21, 'inlined_insert:12', 'root', 'pinned', 'headrace	12	replace	1	1	root	replication	01a2d4d6b7be60924adedc1b99a0a027
'),
	(22, 'merge_adjacent:5,inlined_delete:5', 'root', 'pinned', NULL);
INSERT INTO ducklake_sort_expression VALUES
	(2, 1, 0, 'lower(shop)', 'duckdb', 'DESC', 'NULLS_LAST'),
	(6, 5, 0, 'id', 'duckdb', 'ASC', 'NULLS_LAST'),
	(13, 12, 0, 'item', 'duckdb', 'ASC', 'NULLS_LAST');
INSERT INTO ducklake_sort_info VALUES
	(2, 1, 1, NULL),
	(6, 5, 11, NULL),
	(13, 12, 20, NULL);
INSERT INTO ducklake_table VALUES
	(1, '573f8638-1ba8-4568-8da7-bd08bca23442', 1, 6, 0, 'draft', 'draft/', true),
	(1, '573f8638-1ba8-4568-8da7-bd08bca23442', 6, NULL, 0, 'sales', 'draft/', true),
	(4, '5091f558-3e00-42f8-8d0e-d027893eb615', 7, NULL, 0, 'inbox', 'inbox/', true),
	(5, 'ef22ff40-b9c9-47b5-8700-a8dc64956357', 11, NULL, 0, 'users', 'users/', true),
	(8, '2da1246d-e286-4761-8b06-b239f94e24c7', 17, NULL, 0, 'orders', 'orders/', true),
	(9, '998111cf-1307-4258-8847-eb05b0c39009', 17, NULL, 0, 'items', 'items/', true),
	(11, '2c575ee6-940e-4b52-8577-52a29727e585', 19, NULL, 10, 'replication', 'replication/', true),
	(12, '38bf020e-18bc-4441-8f3a-d71f089292be', 20, NULL, 0, 'stock', 'stock/', true);
INSERT INTO ducklake_table_column_stats VALUES
	(1, 2, false, NULL, '2024-01-05', '2024-02-07', NULL),
	(1, 3, false, NULL, 'B', 'web', NULL),
	(4, 1, false, NULL, '1', '2', NULL),
	(4, 2, false, NULL, '5', '6', NULL),
	(5, 1, false, NULL, '1', '2', NULL),
	(5, 3, false, NULL, 'Ann', 'Bob', NULL),
	(5, 2, false, NULL, '10', '11', NULL),
	(5, 4, false, NULL, 'Bern', 'Rome', NULL),
	(8, 1, false, NULL, '1', '2', NULL),
	(9, 1, false, NULL, '1', '2', NULL),
	(9, 2, false, NULL, 'small', 'two steps', NULL),
	(12, 1, false, NULL, 'tea', 'tea', NULL),
	(12, 2, false, NULL, '9', '9', NULL);
INSERT INTO ducklake_table_stats VALUES
	(1, 4, 4, 2742),
	(4, 2, 2, 666),
	(8, 2, 2, 247),
	(9, 2, 2, 418),
	(12, 1, 1, 0),
	(5, 3, 3, 775);
INSERT INTO headrace_committed_attempt VALUES
	(8910631979722784919, 8, '\x74776f207374657073', 9223372036854775807),
	(8910631979722784919, 9, '\x74776f207374657073', 9223372036854775807);
INSERT INTO headrace_deleted_key VALUES
	(5, '\x0180000003', '\x018000000a', 9223372036854775807, 16);
INSERT INTO headrace_ended_deleted_key VALUES
	(5, 14, '\x0180000003', '\x018000000a', 9223372036854775807, 12),
	(5, 16, '\x0180000002', '\x0180000014', 9223372036854775807, 14),
	(5, 16, '\x0180000003', '\x0180000014', 9223372036854775807, 14);
INSERT INTO headrace_file VALUES
	(0, 0, 0, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 0),
	(1, 1, 1, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 1),
	(2, 2, 2, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 2),
	(3, 0, 0, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 3),
	(4, 1, 1, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 4),
	(5, 2, 2, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 5),
	(7, 3, 3, 'lower(shop) OF (3 "shop" varchar,) DESC NULLS LAST', 7),
	(11, 1, 1, '?', 11),
	(13, 0, 0, '', 13),
	(16, 0, 2, '1 ASC NULLS LAST', 16),
	(22, 1, 1, '', 22),
	(23, 1, 1, '', 23),
	(25, 0, 0, '?', 25),
	(27, 1, 2, '1 ASC NULLS LAST', 27);
INSERT INTO headrace_guessed_column VALUES
	(4, 1),
	(4, 2);
INSERT INTO headrace_kept_label VALUES
	(1, '\x66696c65', '\x66696c6573323a3464313062343332363039393236363939633763393166346363343861653833', 2, 328, 5463550360484176397, 2, 0),
	(1, '\x6672616d65', '\x726f7773313a6438613539643465323337376533336361666565613537373739316238326639', 1, 272, 8910631979722784912, 3, 0),
	(4, '\xc1adaba82474751c3b7ce19c800d426a', '\x989b8bcd04b96e79989b8bcd04b96e79', 0, 0, 0, 7, 1),
	(5, '\x756e646f6e65', '\x726f7773313a6134393730613636613738646235613463613462613031326534366364613037', 2, 352, 8910631979722784917, 14, 0),
	(5, '\x77616974696e672070617274', '\x726f7773313a3932336330303738663061333431353330313431313033386561323730353335', 1, 320, 6858175565778328626, -4, 0);
INSERT INTO headrace_key VALUES
	(12, '1', NULL, 1, '1 varchar;', 1, 1, 22, 0, 0),
	(5, '1', 2, 1, '1 int32;2 int32;', 4, 3, 22, 0, 0);
INSERT INTO headrace_label_log VALUES
	(1, 1, 2, 9223372036854775807, 0, 0, -1, '\x008dc4f788b1c39be94b042702c80266696c6566696c6573323a3464313062343332363039393236363939633763393166346363343861653833'),
	(2, 1, 3, 9223372036854775807, 0, 0, -1, '\x009081f39cb392bbd47b05260190026672616d65726f7773313a6438613539643465323337376533336361666565613537373739316238326639'),
	(3, 1, 5, 9223372036854775807, 0, 0, -1, '\x009181f39cb392bbd47b200001a8023031613264346436623664396434393334623663386130643436333336613765'),
	(4, 4, 7, 9223372036854775807, 0, 0, -1, '\x009bf0ccbdbca788967e20000280023031613264346436623665366266363537383166623865666662363334336162'),
	(5, 5, 12, 9223372036854775807, 0, 0, -1, '\x009381f39cb392bbd47b20000398043031613264346436623733383431366164666139616139633161396535653534'),
	(6, 5, 13, 9223372036854775807, 0, 0, -1, '\x009481f39cb392bbd47b200001c0023031613264346436623735313436373838333638396136316462386465353566'),
	(7, 5, 14, 9223372036854775807, 0, 0, -1, '\x009581f39cb392bbd47b062602e002756e646f6e65726f7773313a6134393730613636613738646235613463613462613031326534366364613037'),
	(8, 8, 17, 9223372036854775807, 0, 0, -1, '\x009681f39cb392bbd47b050002f003736d616c6c'),
	(9, 9, 17, 9223372036854775807, 0, 0, -1, '\x009681f39cb392bbd47b050002f003736d616c6c'),
	(10, 8, 18, 9223372036854775807, 0, 0, -1, '\x009781f39cb392bbd47b090002f00374776f207374657073'),
	(11, 9, 18, 9223372036854775807, 0, 0, -1, '\x009781f39cb392bbd47b090002f00374776f207374657073'),
	(12, 11, 19, 9223372036854775807, 0, 0, -1, '\x00a5c082cdb983b7ef4a200000003031613264346436623761363630393234616465646331623939613061303235'),
	(13, 11, 19, 9223372036854775807, 0, 0, -1, '\x00a6c082cdb983b7ef4a200000003031613264346436623762323630393234616465646331623939613061303236'),
	(14, 12, 21, 9223372036854775807, 0, 0, -1, '\x00a7c082cdb983b7ef4a20000188023031613264346436623762653630393234616465646331623939613061303237'),
	(15, 11, 21, 9223372036854775807, 0, 0, -1, '\x00a8c082cdb983b7ef4a200000003031613264346436623763643630393234616465646331623939613061303238'),
	(16, 12, 21, 9223372036854775807, 0, 0, -1, '\x00a8c082cdb983b7ef4a200000003031613264346436623763643630393234616465646331623939613061303238'),
	(17, 11, 21, 9223372036854775807, 0, 0, -1, '\x00a9c082cdb983b7ef4a200000003031613264346436623764363630393234616465646331623939613061303239'),
	(18, 5, -4, 9223372036854775807, 0, 0, -1, '\x00b2b8ecabf4cac8965f0c2601c00277616974696e672070617274726f7773313a3932336330303738663061333431353330313431313033386561323730353335');
INSERT INTO headrace_metadata VALUES
	('version', '2'),
	('owner', 'd5968b8fb55e3701.153c8809f7341f71.2.0e5340eada48aedb 7726075584346083017/16395/16396'),
	('fence', 'f4a553f2520c80b9e3a3e978bbb58960'),
	('epoch', '21');
INSERT INTO headrace_position VALUES
	(5, '\x6f6666736574', '\x31'),
	(12, '\x7265706c69636174652073686f70', '\x312031643639303638203434623335366435383963306562303120322065303264373038646537396136353664206238363838653966333464643632373720633431333663396164373337363033612065333832343664323935316161306466203220613961346237396664353266326463302030203264303638303035333864333934633220302032643036383030353338643339346332'),
	(11, '\x7265706c69636174652073686f70', '\x3120316437313737382034346233353664353839633065623031203662333838386366333863343465633920302030203120313039373066313334663830363035642032');
INSERT INTO headrace_position_before VALUES
	(5, 12, 1, '\x6f6666736574', NULL),
	(5, 14, 3, '\x6f6666736574', '\x31'),
	(5, 16, 0, '\x6f6666736574', '\x32'),
	(11, 19, 0, '\x7265706c69636174652073686f70', NULL),
	(12, 21, 1, '\x7265706c69636174652073686f70', NULL),
	(11, 21, 0, '\x7265706c69636174652073686f70', '\x31203164363930363820343462333536643538396330656230312036623338383863663338633434656339203020302030'),
	(12, 21, 0, '\x7265706c69636174652073686f70', '\x312031643639303638203434623335366435383963306562303120312065303264373038646537396136353664206238363838653966333464643632373720633431333663396164373337363033612065333832343664323935316161306466203220613961346237396664353266326463302030203264303638303035333864333934633220302032643036383030353338643339346332');
INSERT INTO headrace_prepared VALUES
	(8, '\x7072657061726564', '\x', 2, 496, 9223372036854775807, '8566588fadf4c7e6aa168a687a9ea554', '(1 "id" int64,)', 0, NULL, NULL, NULL, 8910631979722784920, 0, 0, '1b3488af8e7951e007023b073731f998', '\x', '\x'),
	(9, '\x7072657061726564', '\x', 2, 496, 9223372036854775807, '44c7d3075ecdf73234760cf1b2ea6e7d', '(1 "of" int64,2 "name" varchar,)', 0, NULL, NULL, NULL, 8910631979722784920, 0, 0, '1b3488af8e7951e007023b073731f998', '\x', '\x'),
	(5, '\x70726570617265642070617274', '\x', 1, 320, 9223372036854775807, '9016cbe9c56047e305a30d9fd8b5082e', '(1 "id" int32 not null,2 "seq" int32 not null,3 "name" varchar,4 "city" varchar,)', 0, NULL, NULL, NULL, 6858175565778328625, 0, 1, '', '\x', '\x612073747265616d');
INSERT INTO headrace_prepared_file VALUES
	('8566588fadf4c7e6aa168a687a9ea554', 0, 'ducklake-8566588fadf4c7e6aa168a687a9ea554-00000.parquet', 1, 248, 173, ''),
	('44c7d3075ecdf73234760cf1b2ea6e7d', 0, 'ducklake-44c7d3075ecdf73234760cf1b2ea6e7d-00000.parquet', 1, 415, 273, ''),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 'ducklake-9016cbe9c56047e305a30d9fd8b5082e-00000.parquet', 1, 890, 574, '');
INSERT INTO headrace_prepared_stats VALUES
	('8566588fadf4c7e6aa168a687a9ea554', 0, 1, 63, 1, 0, '3', '3', NULL),
	('44c7d3075ecdf73234760cf1b2ea6e7d', 0, 1, 63, 1, 0, '3', '3', NULL),
	('44c7d3075ecdf73234760cf1b2ea6e7d', 0, 2, 67, 1, 0, 'prepared', 'prepared', NULL),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 1, 59, 1, 0, '1', '1', NULL),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 2, 59, 1, 0, '30', '30', NULL),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 3, 63, 1, 0, 'Anna', 'Anna', NULL),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 4, 31, 0, 1, NULL, NULL, NULL),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 2147483000, 32, 1, 0, '0', '0', NULL),
	('9016cbe9c56047e305a30d9fd8b5082e', 0, 2147483003, 60, 1, 0, '10', '10', NULL);
INSERT INTO headrace_purge VALUES
	(4, 10, NULL);
INSERT INTO headrace_restore VALUES
	(5, 16, 13);
INSERT INTO headrace_version VALUES
	(5, 4, 0, 1, 1, 18, 1798867171872597, 1256, '\xffffffff200300001000000000000a000c000600050008000a000000000104000c000000080008000000040008000000040000000600000078020000f40100008c01000010010000700000000400000096feffff000001041400000058000000080000001400000000000000060000005f5f6b65657000000100000004000000a4fdffff18000000040000000a00000032313437343833303033000010000000504152515545543a6669656c645f6964000000008cfefffffefeffff00000106140000008c000000080000001400000000000000040000005f5f6f700000000002000000380000000400000010feffff14000000040000000500000066616c73650000001000000068656164726163653a64656661756c740000000040feffff18000000040000000a00000032313437343833303030000010000000504152515545543a6669656c645f69640000000028ffffff9affffff0000010514000000540000000800000014000000000000000400000063697479000000000100000004000000a8feffff1000000004000000010000003400000010000000504152515545543a6669656c645f69640000000004000600040000000000120018000800060007000c0000001000140012000000000001011400000054000000080000001400000000000000040000006e616d6500000000010000000400000020ffffff1000000004000000010000003300000010000000504152515545543a6669656c645f696400000000040004000400000092ffffff0000000214000000540000000800000010000000000000000300000073657100010000000400000080ffffff1000000004000000010000003200000010000000504152515545543a6669656c645f69640000000008000e00080007000800000000000001200000000000120018000800000007000c000000100014001200000000000002140000005c0000000800000010000000000000000200000069640000010000000c00000008000c0004000800080000001000000004000000010000003100000010000000504152515545543a6669656c645f69640000000008000c000800070008000000000000012000000000000000ffffffff7801000014000000000000000c0016000600050008000c000c0000000003040018000000380000000000000000000a0018000c00040008000a000000dc000000100000000100000000000000000000000c000000000000000000000000000000000000000000000000000000040000000000000008000000000000000000000000000000080000000000000004000000000000001000000000000000000000000000000010000000000000000800000000000000180000000000000004000000000000002000000000000000000000000000000020000000000000000100000000000000280000000000000000000000000000002800000000000000080000000000000030000000000000000100000000000000000000000600000001000000000000000000000000000000010000000000000000000000000000000100000000000000010000000000000001000000000000000000000000000000010000000000000000000000000000000100000000000000000000000000000002000000000000001e0000000000000000000000040000005269676100000000000000000000000000000000010000000800000000000000ffffffff00000000', 256786638416508416, 1, 'headrace	5	upsert	1	1	root	a frame	waiting part
');
INSERT INTO headrace_writer VALUES
	(700721496598564087, 56, 1798867171332702),
	(277667282031896166, 5, 1798867171872726);
ALTER TABLE ONLY ducklake_data_file
    ADD CONSTRAINT ducklake_data_file_pkey PRIMARY KEY (data_file_id);
ALTER TABLE ONLY ducklake_delete_file
    ADD CONSTRAINT ducklake_delete_file_pkey PRIMARY KEY (delete_file_id);
ALTER TABLE ONLY ducklake_schema
    ADD CONSTRAINT ducklake_schema_pkey PRIMARY KEY (schema_id);
ALTER TABLE ONLY ducklake_snapshot_changes
    ADD CONSTRAINT ducklake_snapshot_changes_pkey PRIMARY KEY (snapshot_id);
ALTER TABLE ONLY ducklake_snapshot
    ADD CONSTRAINT ducklake_snapshot_pkey PRIMARY KEY (snapshot_id);
ALTER TABLE ONLY headrace_deleted_key
    ADD CONSTRAINT headrace_deleted_key_pkey PRIMARY KEY (table_id, key_bytes);
ALTER TABLE ONLY headrace_ended_deleted_key
    ADD CONSTRAINT headrace_ended_deleted_key_pkey PRIMARY KEY (table_id, end_snapshot, key_bytes);
ALTER TABLE ONLY headrace_file
    ADD CONSTRAINT headrace_file_pkey PRIMARY KEY (data_file_id);
ALTER TABLE ONLY headrace_guessed_column
    ADD CONSTRAINT headrace_guessed_column_pkey PRIMARY KEY (table_id, column_id);
ALTER TABLE ONLY headrace_kept_label
    ADD CONSTRAINT headrace_kept_label_pkey PRIMARY KEY (table_id, is_part, label, snapshot_id);
ALTER TABLE ONLY headrace_key_index
    ADD CONSTRAINT headrace_key_index_pkey PRIMARY KEY (data_file_id);
ALTER TABLE ONLY headrace_key
    ADD CONSTRAINT headrace_key_pkey PRIMARY KEY (table_id);
ALTER TABLE ONLY headrace_label_index
    ADD CONSTRAINT headrace_label_index_pkey PRIMARY KEY (hash, log_id);
ALTER TABLE ONLY headrace_label_log
    ADD CONSTRAINT headrace_label_log_pkey PRIMARY KEY (log_id);
ALTER TABLE ONLY headrace_lease
    ADD CONSTRAINT headrace_lease_pkey PRIMARY KEY (name);
ALTER TABLE ONLY headrace_metadata
    ADD CONSTRAINT headrace_metadata_pkey PRIMARY KEY (key);
ALTER TABLE ONLY headrace_position_before
    ADD CONSTRAINT headrace_position_before_pkey PRIMARY KEY (table_id, snapshot_id, version, name);
ALTER TABLE ONLY headrace_position
    ADD CONSTRAINT headrace_position_pkey PRIMARY KEY (table_id, name);
ALTER TABLE ONLY headrace_prepared_file
    ADD CONSTRAINT headrace_prepared_file_pkey PRIMARY KEY (staging_id, file_index);
ALTER TABLE ONLY headrace_prepared
    ADD CONSTRAINT headrace_prepared_pkey PRIMARY KEY (table_id, label);
ALTER TABLE ONLY headrace_prepared_stats
    ADD CONSTRAINT headrace_prepared_stats_pkey PRIMARY KEY (staging_id, file_index, column_id);
ALTER TABLE ONLY headrace_purge
    ADD CONSTRAINT headrace_purge_pkey PRIMARY KEY (table_id);
ALTER TABLE ONLY headrace_restore
    ADD CONSTRAINT headrace_restore_pkey PRIMARY KEY (table_id, snapshot_id);
ALTER TABLE ONLY headrace_version_file
    ADD CONSTRAINT headrace_version_file_pkey PRIMARY KEY (table_id, version, file_index);
ALTER TABLE ONLY headrace_writer
    ADD CONSTRAINT headrace_writer_pkey PRIMARY KEY (writer_id);
CREATE INDEX headrace_attempts_by_age ON headrace_committed_attempt USING btree (expires_at);
CREATE INDEX headrace_attempts_by_id ON headrace_committed_attempt USING btree (attempt);
CREATE INDEX headrace_columns_by_table ON ducklake_column USING btree (table_id);
CREATE INDEX headrace_delete_files_by_file ON ducklake_delete_file USING btree (data_file_id);
CREATE INDEX headrace_delete_files_by_table ON ducklake_delete_file USING btree (table_id, end_snapshot);
CREATE INDEX headrace_deleted_keys_by_age ON headrace_deleted_key USING btree (expires_at);
CREATE INDEX headrace_deletes_of_12 ON ducklake_inlined_delete_12 USING btree (file_id);
CREATE INDEX headrace_deletes_of_5 ON ducklake_inlined_delete_5 USING btree (file_id);
CREATE INDEX headrace_file_stats_by_column ON ducklake_file_column_stats USING btree (table_id, column_id);
CREATE INDEX headrace_file_stats_by_file ON ducklake_file_column_stats USING btree (data_file_id);
CREATE INDEX headrace_files_by_table ON ducklake_data_file USING btree (table_id, end_snapshot);
CREATE INDEX headrace_inlined_by_table ON ducklake_inlined_data_tables USING btree (table_id);
CREATE INDEX headrace_kept_labels_by_label ON headrace_kept_label USING btree (label);
CREATE INDEX headrace_kept_labels_by_snapshot ON headrace_kept_label USING btree (snapshot_id, table_id);
CREATE INDEX headrace_options_by_scope ON ducklake_metadata USING btree (scope, scope_id);
CREATE INDEX headrace_partition_columns_by_id ON ducklake_partition_column USING btree (partition_id);
CREATE INDEX headrace_partition_values_by_file ON ducklake_file_partition_value USING btree (data_file_id);
CREATE INDEX headrace_partitions_by_table ON ducklake_partition_info USING btree (table_id);
CREATE INDEX headrace_rows_of_12_12 ON ducklake_inlined_data_12_12 USING btree (row_id);
CREATE INDEX headrace_rows_of_5_6 ON ducklake_inlined_data_5_6 USING btree (row_id);
CREATE INDEX headrace_scheduled_files_by_id ON ducklake_files_scheduled_for_deletion USING btree (data_file_id);
CREATE INDEX headrace_schema_versions_by_table ON ducklake_schema_versions USING btree (table_id, schema_version);
CREATE INDEX headrace_sort_expressions_by_order ON ducklake_sort_expression USING btree (sort_id);
CREATE INDEX headrace_sort_orders_by_table ON ducklake_sort_info USING btree (table_id);
CREATE INDEX headrace_stats_by_table ON ducklake_table_stats USING btree (table_id);
CREATE INDEX headrace_table_stats_by_column ON ducklake_table_column_stats USING btree (table_id, column_id);
CREATE INDEX headrace_tables_by_id ON ducklake_table USING btree (table_id);
CREATE INDEX headrace_tables_by_name ON ducklake_table USING btree (schema_id, lower(((table_name)::text COLLATE "C")));
CREATE INDEX headrace_versions_by_table ON headrace_version USING btree (table_id, version);
