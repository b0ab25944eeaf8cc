find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(spdlog CONFIG REQUIRED)

# Debian's Protobuf has no CMake package, and a newer one cannot be linked without its own.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(headrace_lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(headrace_zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(headrace_xxhash REQUIRED IMPORTED_TARGET libxxhash)

if(NOT HEADRACE_CORE_ONLY)
  # The lake needs the fix for SQLite's WAL-reset bug.
  pkg_check_modules(headrace_sqlite REQUIRED IMPORTED_TARGET sqlite3>=3.51.3)
elseif(HEADRACE_DEVELOPER)
  pkg_check_modules(headrace_sqlite REQUIRED IMPORTED_TARGET sqlite3)
endif()

if(NOT HEADRACE_CORE_ONLY)
  find_package(Arrow 23 CONFIG REQUIRED)
  find_package(ArrowCompute CONFIG REQUIRED)
  find_package(Parquet CONFIG REQUIRED)
  pkg_check_modules(headrace_libpq REQUIRED IMPORTED_TARGET libpq)
  find_package(simdjson CONFIG REQUIRED)
  find_package(AdbcDriverManager CONFIG REQUIRED)
  find_package(roaring CONFIG REQUIRED)
  find_package(CLI11 CONFIG REQUIRED)
endif()
