find_package(ArrowFlight CONFIG REQUIRED)

headrace_program(bench_wire
  SOURCES wire/loopback.cc wire/main.cc wire/run_flight.cc wire/run_headrace.cc wire/run_socket.cc wire/workload.cc
  LINK headrace::columnar headrace::server ArrowFlight::arrow_flight_shared)

headrace_program(bench_sleeping_head SOURCES sleeping_head.cc wire/workload.cc LINK headrace::columnar)
