headrace_library(adbc
  SOURCES
    adbc_insert.cc
    adbc_sink.cc
    connection.cc
    database.cc
    dialect.cc
    duckdb.cc
    job_runner.cc
    load_plan.cc
    postgres.cc
    postgres_types.cc
    query.cc
    query_duckdb.cc
    query_postgres.cc
    query_sqlite.cc
    records.cc
    row_sender.cc
    sqlite.cc
    store.cc
    table_locks.cc
    upserts.cc
  PUBLIC headrace::columnar headrace::sink AdbcDriverManager::adbc_driver_manager_shared
  PRIVATE PkgConfig::headrace_libpq)
