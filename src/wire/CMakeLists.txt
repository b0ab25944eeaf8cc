set(generated "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(
  OUTPUT "${generated}/headrace.pb.cc" "${generated}/headrace.pb.h"
  COMMAND protobuf::protoc "--cpp_out=${generated}" -I "${PROJECT_SOURCE_DIR}/proto" headrace.proto
  DEPENDS "${PROJECT_SOURCE_DIR}/proto/headrace.proto")
add_custom_target(headrace_generated DEPENDS "${generated}/headrace.pb.h")
set_source_files_properties("${generated}/headrace.pb.cc" PROPERTIES COMPILE_OPTIONS -w)

headrace_library(wire
  SOURCES
    "${generated}/headrace.pb.cc"
    address.cc
    channel.cc
    checksum.cc
    convert.cc
    event_loop.cc
    frame_reader.cc
    frame_writer.cc
    logger.cc
    payload.cc
    socket_file.cc
    tls.cc
  PUBLIC headrace::ingest protobuf::libprotobuf
  PRIVATE Boost::headers OpenSSL::SSL spdlog::spdlog PkgConfig::headrace_lz4 PkgConfig::headrace_zstd PkgConfig::headrace_xxhash)
target_include_directories(headrace_wire SYSTEM PUBLIC "$<BUILD_INTERFACE:${generated}>")
add_dependencies(headrace_wire headrace_generated)

# Inlined xxHash does not compile at -Og.
set_source_files_properties(checksum.cc PROPERTIES COMPILE_OPTIONS -O2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(headrace_wire PRIVATE checksum_avx2.cc)
  set_source_files_properties(checksum_avx2.cc PROPERTIES COMPILE_OPTIONS "-O2;-mavx2")
endif()
