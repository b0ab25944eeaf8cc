cmake_minimum_required(VERSION 3.25)
project(Headrace VERSION 0.1.0 LANGUAGES CXX)

option(HEADRACE_CORE_ONLY "Build only the layers that need no Arrow" OFF)
option(HEADRACE_DEVELOPER "Build tests, examples and benchmarks, with warnings as errors" OFF)
set(HEADRACE_SANITIZE "" CACHE STRING "Value for -fsanitize=")

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# In the order of the layers: each may use only those before it.
add_subdirectory(src/base)
add_subdirectory(src/sink)
add_subdirectory(src/wire)
add_subdirectory(src/client)
add_subdirectory(src/server)
if(NOT HEADRACE_CORE_ONLY)
  add_subdirectory(src/columnar)
  add_subdirectory(src/formats)
  add_subdirectory(src/lake)
  add_subdirectory(src/cli)
endif()

if(HEADRACE_DEVELOPER)
  enable_testing()
  add_subdirectory(tests)
endif()
