headrace_library(server
  SOURCES
    buffer_pool.cc
    connection.cc
    engine.cc
    failures.cc
    gate.cc
    intake.cc
    ledger.cc
    load.cc
    load_scan.cc
    load_window.cc
    merger.cc
    reassembly.cc
    server.cc
    session.cc
    sink_calls.cc
    spill_file.cc
    task_pool.cc
    visibility.cc
  PUBLIC headrace::sink
  PRIVATE headrace::merge headrace::wire OpenSSL::Crypto)
