headrace_library(server
  SOURCES
    core/buffer_pool.cc
    core/context.cc
    core/core.cc
    core/intake.cc
    core/ledger.cc
    core/load.cc
    core/load_scan.cc
    core/local_load.cc
    core/local_stream.cc
    core/merger.cc
    core/questions.cc
    core/reassembly.cc
    core/spill_file.cc
    core/task_pool.cc
    core/visibility.cc
    native/connection.cc
    native/frames.cc
    native/gate.cc
    native/listener.cc
    native/load_window.cc
    native/outlet.cc
    native/session.cc
    native/token_table.cc
    server.cc
  PUBLIC headrace::ingest headrace::sink
  PRIVATE headrace::wire OpenSSL::Crypto)
