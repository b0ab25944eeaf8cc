headrace_library(merge SOURCES committer.cc pipes.cc PUBLIC headrace::sink)
