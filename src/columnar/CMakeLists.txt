headrace_library(columnar
  SOURCES
    arrow_status.cc
  PUBLIC headrace::base Arrow::arrow_shared)
