find_package(ArrowFlight CONFIG REQUIRED)

add_library(bench_workload STATIC wire/compare.cc wire/loopback.cc wire/workload.cc)
headrace_configure(bench_workload)
target_link_libraries(bench_workload PUBLIC headrace::columnar)

headrace_program(bench_wire
  SOURCES wire/main.cc wire/run_flight.cc wire/run_headrace.cc wire/run_socket.cc
  LINK bench_workload headrace::server headrace::wire ArrowFlight::arrow_flight_shared)

headrace_program(bench_sleeping_head SOURCES sleeping_head.cc LINK bench_workload)

headrace_program(bench_embed SOURCES embed.cc LINK bench_workload headrace::adbc headrace::server)

headrace_program(bench_merge
  SOURCES merge/bare.cc merge/http_client.cc merge/main.cc merge/native_client.cc merge/postgres_client.cc
  LINK bench_workload PkgConfig::headrace_libpq)

headrace_program(bench_compact_commits SOURCES compact_commits.cc LINK headrace::lake)

headrace_program(bench_upsert SOURCES upsert.cc upsert_loads.cc LINK headrace::columnar PkgConfig::headrace_libpq)
