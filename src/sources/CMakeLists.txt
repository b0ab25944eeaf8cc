# The target that gives a program LoadFiles. It keeps the name under which it was released.
headrace_library(formats
  SOURCES
    arrow_source.cc
    file_blocks.cc
    file_options.cc
    file_reader.cc
    file_source.cc
    load_columns.cc
    new_files.cc
    preview_files.cc
  PUBLIC headrace::client headrace::columnar
  PRIVATE headrace::pipeline)
