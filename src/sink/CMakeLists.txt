headrace_library(sink SOURCES budget.cc sink.cc PUBLIC headrace::base)
