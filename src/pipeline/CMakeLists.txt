headrace_library(pipeline
  SOURCES
    bad_rows.cc
    block_pump.cc
    load.cc
    mapping.cc
    progress_line.cc
    read_rows.cc
    transform.cc
  PUBLIC headrace::columnar headrace::decoders headrace::expr)
