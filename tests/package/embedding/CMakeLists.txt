# A project that builds Headrace as a part of itself: from HEADRACE_SOURCE, or fetched from HEADRACE_REPOSITORY.
cmake_minimum_required(VERSION 3.25)
project(Embedding LANGUAGES CXX)
enable_testing()

if(HEADRACE_SOURCE)
  set(HEADRACE_CORE_ONLY ON)
  add_subdirectory(${HEADRACE_SOURCE} headrace)
else()
  set(HEADRACE_CORE_ONLY ON)  # Leaves out what needs Arrow.
  include(FetchContent)
  FetchContent_Declare(headrace GIT_REPOSITORY ${HEADRACE_REPOSITORY} GIT_TAG ${HEADRACE_TAG})
  FetchContent_MakeAvailable(headrace)
endif()

add_executable(send_lines ../../../examples/package/send_lines.cc)
target_link_libraries(send_lines PRIVATE headrace::client)
