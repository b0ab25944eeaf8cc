headrace_library(pages
  SOURCES crc32.cc flat_column.cc integers.cc page_header.cc page_reader.cc row_group_reader.cc snappy.cc
  PUBLIC headrace::types
  PRIVATE Parquet::parquet_shared)
