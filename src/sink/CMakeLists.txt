headrace_library(sink SOURCES admission.cc budget.cc labels.cc pull.cc sink.cc PUBLIC headrace::base)
