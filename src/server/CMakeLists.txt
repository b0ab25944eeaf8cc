headrace_library(server
  SOURCES
    buffer_pool.cc
    connection.cc
    engine.cc
    intake.cc
    ledger.cc
    load.cc
    load_scan.cc
    reassembly.cc
    server.cc
    session.cc
    sink_calls.cc
    spill_file.cc
    task_pool.cc
  PUBLIC headrace::sink
  PRIVATE headrace::wire)
