headrace_library(sink
  SOURCES admission.cc budget.cc commit_groups.cc committer.cc pull.cc sink.cc table_batches.cc transaction.cc
  PUBLIC headrace::base)
