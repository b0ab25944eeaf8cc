headrace_library(postgres SOURCES address.cc connect.cc PUBLIC headrace::base PkgConfig::headrace_libpq)
