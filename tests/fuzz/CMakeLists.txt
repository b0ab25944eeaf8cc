# headrace_fuzz_targets(TEST SOURCES ... LINK ...) adds fuzz targets to a test program, and to the fuzzer.
function(headrace_fuzz_targets test)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  target_sources(${test} PRIVATE ${arg_SOURCES} mutation_test.cc)
  target_link_libraries(${test} PRIVATE ${arg_LINK})
  if(TARGET fuzz)
    target_sources(fuzz PRIVATE ${arg_SOURCES})
    target_link_libraries(fuzz PRIVATE ${arg_LINK})
  endif()
endfunction()

if(NOT HEADRACE_CORE_ONLY)
  # It links in the preset "fuzz" alone. In the others it is here for the linter.
  headrace_program(fuzz SOURCES main.cc LINK ${HEADRACE_LIBFUZZER})
  set_target_properties(fuzz PROPERTIES EXCLUDE_FROM_ALL ON)
  target_include_directories(fuzz PRIVATE "${PROJECT_SOURCE_DIR}/tests")

  headrace_fuzz_targets(columnar_test SOURCES arrow_chunks.cc LINK headrace::columnar)
  headrace_fuzz_targets(columnar_test SOURCES expressions.cc LINK headrace::expr)
  headrace_fuzz_targets(formats_test SOURCES stream_load.cc ../http/read_body.cc LINK headrace::formats headrace::http)
  headrace_fuzz_targets(formats_test SOURCES text_files.cc LINK headrace::formats)
  headrace_fuzz_targets(formats_test SOURCES pgoutput.cc LINK headrace::replication)
endif()
headrace_fuzz_targets(core_test SOURCES frames.cc LINK headrace::server headrace::wire)
