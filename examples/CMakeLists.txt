headrace_program(example_minimal SOURCES minimal.cc LINK headrace::client headrace::server)
add_test(NAME example_minimal COMMAND example_minimal)
set_tests_properties(example_minimal PROPERTIES
  PASS_REGULAR_EXPRESSION "^greetings: hello\ngreetings: world\ncommitted 2 rows\n$")

headrace_program(example_engine SOURCES engine.cc LINK headrace::client headrace::server PkgConfig::headrace_sqlite)
add_test(NAME example_engine COMMAND example_engine)

if(NOT HEADRACE_CORE_ONLY)
  # These need a server, so tests/examples runs them.
  headrace_program(example_consumer SOURCES consumer.cc LINK headrace::columnar)
  headrace_program(example_etl SOURCES etl.cc LINK headrace::columnar)
endif()
