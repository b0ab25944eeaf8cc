headrace_library(ingest SOURCES ingest.cc limits.cc stall_timer.cc stamper.cc PUBLIC headrace::encoder)
