headrace_library(client
  SOURCES client.cc engine.cc link_pool.cc load_queue.cc memory.cc outbox.cc sender.cc sender_wire.cc stamper.cc stream.cc
  PUBLIC headrace::base
  PRIVATE headrace::wire)
