# The DuckDB extension. It uses DuckDB's C++ headers, so it loads only into the release that it was built for.
find_library(HEADRACE_DUCKDB_LIBRARY duckdb REQUIRED DOC "libduckdb, of the same release as HEADRACE_DUCKDB_SOURCE")
if(NOT EXISTS "${HEADRACE_DUCKDB_SOURCE}/src/include/duckdb.hpp")
  message(FATAL_ERROR "HEADRACE_DUCKDB_SOURCE must be DuckDB's source, with src/include/duckdb.hpp in it")
endif()

# Ask the library for its release.
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/version.cc" [[
#include <dlfcn.h>
#include <cstdio>
int main(int, char** argv) {
  void* const version = dlsym(dlopen(argv[1], RTLD_LAZY), "duckdb_library_version");
  return version == nullptr || std::fputs(reinterpret_cast<const char* (*)()>(version)(), stdout) < 0;
}
]])
try_run(failed compiled SOURCES "${CMAKE_CURRENT_BINARY_DIR}/version.cc" NO_CACHE LINK_LIBRARIES ${CMAKE_DL_LIBS}
  RUN_OUTPUT_VARIABLE duckdb_version ARGS "${HEADRACE_DUCKDB_LIBRARY}")
if(NOT duckdb_version MATCHES "^v1\\.([4-9]|[1-9][0-9])\\.[0-9]+$")
  message(FATAL_ERROR "${HEADRACE_DUCKDB_LIBRARY} must be a release of DuckDB from 1.4 on: ${duckdb_version}")
endif()
set(duckdb_minor ${CMAKE_MATCH_1})

add_library(headrace_duckdb MODULE
  copy_options.cc
  copy_to.cc
  database.cc
  errors.cc
  extension.cc
  incoming_rows.cc
  insert.cc
  labels.cc
  outgoing.cc
  parked_tasks.cc
  python_waiter.cc
  scan.cc
  secrets.cc
  serve.cc
  serving.cc
  table_locks.cc
  types.cc)
headrace_configure(headrace_duckdb)
target_include_directories(headrace_duckdb SYSTEM PRIVATE "${HEADRACE_DUCKDB_SOURCE}/src/include")
target_compile_definitions(headrace_duckdb PRIVATE NDEBUG DUCKDB_BUILD_LOADABLE_EXTENSION
  HEADRACE_DUCKDB_VERSION="${duckdb_version}" HEADRACE_DUCKDB_MINOR=${duckdb_minor})
target_link_libraries(headrace_duckdb PRIVATE headrace::client headrace::codec headrace::server
  "${HEADRACE_DUCKDB_LIBRARY}")
cmake_path(GET HEADRACE_DUCKDB_LIBRARY PARENT_PATH duckdb_folder)
# It exports only its entry point, and looks for DuckDB's library in that one's folder first.
target_link_options(headrace_duckdb PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined
  "LINKER:-rpath,${duckdb_folder}")
set_target_properties(headrace_duckdb PROPERTIES PREFIX "" OUTPUT_NAME headrace SUFFIX .duckdb_extension
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" CXX_VISIBILITY_PRESET hidden UNITY_BUILD_BATCH_SIZE 8)

# DuckDB reads an extension's last 512 bytes: eight fields of 32 bytes, last to first, and a signature.
string(REGEX REPLACE "x86_64" "amd64" processor "${CMAKE_SYSTEM_PROCESSOR}")
string(REGEX REPLACE "aarch64" "arm64" processor "${processor}")
add_custom_command(TARGET headrace_duckdb POST_BUILD VERBATIM
  COMMAND sh -c [[printf '%96s%-32s%-32s%-32s%-32s%-32s%256s' '' CPP "$1" "$2" "$3" 4 '' | tr ' ' '\000' >> "$0"]]
    "$<TARGET_FILE:headrace_duckdb>" ${PROJECT_VERSION} ${duckdb_version} linux_${processor})
