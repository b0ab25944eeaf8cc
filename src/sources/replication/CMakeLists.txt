headrace_library(replication
  SOURCES
    agreement.cc
    backlog.cc
    catalog.cc
    changes.cc
    column_builder.cc
    column_types.cc
    connection.cc
    copier.cc
    destination.cc
    follower.cc
    messages.cc
    mirror.cc
    monitor.cc
    names.cc
    positions.cc
    receiver.cc
    replicate.cc
    row_sender.cc
    session.cc
    setup.cc
    slot.cc
    table_plan.cc
  PUBLIC headrace::columnar
  PRIVATE headrace::decoders headrace::postgres PkgConfig::headrace_xxhash)
