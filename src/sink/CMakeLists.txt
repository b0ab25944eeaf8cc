headrace_library(sink SOURCES budget.cc pull.cc sink.cc PUBLIC headrace::base)
