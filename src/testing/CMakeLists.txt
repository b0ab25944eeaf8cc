headrace_library(testing
  SOURCES conformance.cc memory_sink.cc trial.cc
  PUBLIC headrace::sink
  PRIVATE headrace::client headrace::server)
