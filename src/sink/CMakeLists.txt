headrace_library(sink SOURCES budget.cc labels.cc pull.cc sink.cc PUBLIC headrace::base)
