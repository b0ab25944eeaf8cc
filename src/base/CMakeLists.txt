headrace_library(base
  SOURCES
    chunk.cc
    clock.cc
    executor.cc
    joined_chunks.cc
    label.cc
    load.cc
    outcome.cc
    random.cc
    system_user.cc
    temporary_file.cc
    text.cc
    thread.cc
    watchdog.cc
  PUBLIC absl::hash absl::status absl::statusor absl::strings absl::str_format absl::time Threads::Threads)
