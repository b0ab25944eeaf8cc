find_package(GTest CONFIG REQUIRED)

# headrace_test(NAME SOURCES ... LINK ...) makes one test program. Tests compile unoptimized, which is several
# times quicker; the code that they test does not.
function(headrace_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  headrace_program(${name} SOURCES ${arg_SOURCES} LINK ${arg_LINK} GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O0)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

headrace_test(base_test
  SOURCES base/cache_test.cc base/outcome_test.cc base/status_test.cc base/thread_test.cc base/time_test.cc
  LINK headrace::base)
headrace_test(core_test
  SOURCES
    capi/capi_test.cc
    capi/host_test.cc
    client/load_queue_test.cc
    client/resume_test.cc
    client/servers_test.cc
    client/stream_test.cc
    ingest/stamper_test.cc
    server/access_test.cc
    server/bad_frames_test.cc
    server/failure_test.cc
    server/local_stream_test.cc
    server/memory_test.cc
    server/operations_test.cc
    server/reassembly_test.cc
    server/small_loads_test.cc
    server/transactions_test.cc
    server/task_pool_test.cc
    server/unix_socket_test.cc
    server/visibility_test.cc
    simulation/commits.cc
    simulation/faulty_sink.cc
    simulation/host.cc
    simulation/parking_engine.cc
    simulation/simulation_test.cc
    simulation/world.cc
    sink/commit_groups_test.cc
    sink/pull_test.cc
    support/certificates.cc
    support/raw_peer.cc
    support/relay.cc
    support/rig.cc
    testing/conformance_test.cc
    wire/frame_test.cc
  LINK headrace::capi headrace::client headrace::server headrace::testing headrace::wire OpenSSL::Crypto)
if(HEADRACE_SANITIZE MATCHES "thread")
  target_sources(headrace_base PRIVATE support/status_under_tsan.cc)
endif()
if(HEADRACE_SANITIZE)
  target_compile_definitions(core_test PRIVATE HEADRACE_DEFAULT_SEEDS=200)
else()
  target_compile_definitions(core_test PRIVATE HEADRACE_DEFAULT_SEEDS=3000)
  set_source_files_properties(simulation/host.cc simulation/world.cc PROPERTIES COMPILE_OPTIONS -O2)
endif()

if(NOT HEADRACE_CORE_ONLY)
  headrace_test(types_test
    SOURCES types/json_syntax_test.cc types/logical_type_test.cc types/values_test.cc
    LINK headrace::types)
  headrace_test(columnar_test SOURCES columnar/codec_test.cc columnar/encoder_test.cc LINK headrace::columnar headrace::server)
  headrace_test(formats_test
    SOURCES
      formats/csv/csv_test.cc
      formats/json/json_test.cc
      formats/read_files.cc
      formats/sniff/dialect_test.cc
      http/body_decoder_test.cc
      http/http_server_test.cc
      io/decompressor_test.cc
      pages/pages_test.cc
      pages/read_both_ways.cc
      pipeline/load_test.cc
      sources/files_test.cc
    LINK headrace::formats headrace::pages headrace::server Parquet::parquet_shared)
  # TSan runs this part of it.
  if(HEADRACE_SANITIZE MATCHES "thread")
    add_test(NAME http_test COMMAND formats_test --gtest_brief=1 --gtest_filter=Http*)
  endif()
  headrace_test(embed_test
    SOURCES adbc/adbc_test.cc capi/arrow_test.cc capi/fingerprint_test.cc
    LINK headrace::adbc headrace::capi headrace::lake headrace::server headrace::testing)
  add_subdirectory(lake)
endif()
add_subdirectory(compat)
add_subdirectory(fuzz)
