find_package(ArrowFlight CONFIG REQUIRED)

headrace_program(bench_wire
  SOURCES wire/loopback.cc wire/main.cc wire/run_flight.cc wire/run_headrace.cc wire/run_socket.cc wire/workload.cc
  LINK headrace::columnar headrace::server ArrowFlight::arrow_flight_shared)

headrace_program(bench_sleeping_head SOURCES sleeping_head.cc wire/workload.cc LINK headrace::columnar)

headrace_program(bench_merge
  SOURCES merge/http_client.cc merge/main.cc merge/native_client.cc merge/postgres_client.cc
  LINK headrace::columnar PkgConfig::headrace_libpq)

headrace_program(bench_compact_commits SOURCES compact_commits.cc LINK headrace::lake)
