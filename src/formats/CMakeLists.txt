# This folder's target is `decoders`, since headrace::formats is the released name for LoadFiles. See src/sources.
headrace_library(decoders
  SOURCES
    column_names.cc
    csv/block.cc
    csv/decoder.cc
    csv/dialect.cc
    decoder.cc
    ipc/decoder.cc
    json/columns.cc
    json/debezium.cc
    json/decoder.cc
    json/flat_row.cc
    json/postgres_array.cc
    json/shredder.cc
    json/splitter.cc
    pandas.cc
    parquet/decoder.cc
    parquet/special_types.cc
    sniff/csv_dialect.cc
    sniff/csv_header.cc
    sniff/format.cc
    sniff/text_types.cc
    sniff/type_guess.cc
    spelling.cc
    text_rows.cc
    typed_block.cc
  PUBLIC headrace::io
  PRIVATE headrace::pages Parquet::parquet_shared simdjson::simdjson)
