headrace_library(lake
  SOURCES
    catalog/catalog.cc
    catalog/files.cc
    catalog/format.cc
    catalog/inlined.cc
    catalog/label_log.cc
    catalog/loads.cc
    catalog/snapshot.cc
    catalog/sqlite.cc
    catalog/table_stats.cc
    catalog/tables.cc
    disk.cc
    label_search.cc
    lake.cc
    parquet/column_encoder.cc
    parquet/dictionary.cc
    parquet/extremes.cc
    parquet/file_schema.cc
    parquet/footer.cc
    parquet/shredder.cc
    read/duckdb_text.cc
    read/inlined_rows.cc
    read/scan.cc
    schema/column.cc
    schema/file_options.cc
    schema/parse_columns.cc
    schema/table_name.cc
    store.cc
    write/commit.cc
    write/file_series.cc
    write/inline_rows.cc
    write/lake_insert.cc
    write/lake_sink.cc
    write/pipeline.cc
    write/prepared.cc
    write/row_group.cc
    write/staging.cc
    write/write_plan.cc
  PUBLIC headrace::columnar headrace::sink
  PRIVATE Parquet::parquet_shared PkgConfig::headrace_sqlite PkgConfig::headrace_xxhash absl::btree)
set_source_files_properties(catalog/format.cc parquet/footer.cc PROPERTIES
  COMPILE_DEFINITIONS HEADRACE_VERSION="${PROJECT_VERSION}")
