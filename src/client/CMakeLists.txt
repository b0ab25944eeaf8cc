headrace_library(client
  SOURCES client.cc engine.cc link_pool.cc load_queue.cc memory.cc outbox.cc sender.cc sender_wire.cc stream.cc
  PUBLIC headrace::ingest
  PRIVATE headrace::wire)
