headrace_program(example_minimal SOURCES minimal.cc LINK headrace::client headrace::server)
add_test(NAME example_minimal COMMAND example_minimal)
set_tests_properties(example_minimal PROPERTIES
  PASS_REGULAR_EXPRESSION "^greetings: hello\ngreetings: world\ncommitted 2 rows\n$")

headrace_program(example_engine SOURCES engine.cc LINK headrace::client headrace::server PkgConfig::headrace_sqlite)
add_test(NAME example_engine COMMAND example_engine)

headrace_program(example_custom_sink SOURCES custom_sink.cc LINK headrace::testing)
add_test(NAME example_custom_sink COMMAND example_custom_sink)

# tests/examples runs it against a lake.
headrace_program(example_light_client SOURCES light_client.cc LINK headrace::client)

# tests/package builds these two again, against an installed Headrace, and runs them.
enable_language(C)
headrace_program(example_receive SOURCES receive.c LINK headrace::capi)
headrace_program(send_lines SOURCES package/send_lines.cc LINK headrace::client)

if(NOT HEADRACE_CORE_ONLY)
  # These need a server, so tests/examples runs them.
  headrace_program(example_change_log SOURCES change_log.cc LINK headrace::columnar)
  headrace_program(example_consumer SOURCES consumer.cc LINK headrace::columnar)
  headrace_program(example_etl SOURCES etl.cc LINK headrace::columnar)
  headrace_program(example_replicate SOURCES replicate.cc LINK headrace::lake headrace::replication headrace::server)
  headrace_program(example_send SOURCES send.c LINK headrace::capi)
  target_include_directories(example_send SYSTEM PRIVATE "$<TARGET_PROPERTY:Arrow::arrow_shared,INTERFACE_INCLUDE_DIRECTORIES>")
  headrace_program(example_duckdb_to_duckdb SOURCES duckdb_to_duckdb.cc LINK headrace::adbc headrace::server)
endif()
