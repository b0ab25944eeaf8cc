headrace_library(formats
  SOURCES
    block_pump.cc
    csv_dialect.cc
    csv_reader.cc
    csv_rows.cc
    csv_splitter.cc
    input.cc
    ipc_reader.cc
    json_columns.cc
    json_rows.cc
    json_shredder.cc
    json_splitter.cc
    load_files.cc
    parquet_reader.cc
    reader.cc
    source.cc
    source_files.cc
    text_columns.cc
    text_dates.cc
    text_numbers.cc
    text_rows.cc
    text_times.cc
    type_guess.cc
  PUBLIC headrace::client headrace::columnar
  PRIVATE Parquet::parquet_shared PkgConfig::headrace_xxhash simdjson::simdjson)
