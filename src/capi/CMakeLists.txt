headrace_library(capi SHARED
  SOURCES arguments.cc arrow_rows.cc c_access.cc c_client.cc c_server.cc c_sink.cc c_stream.cc results.cc
  PRIVATE headrace::client headrace::server)
if(HEADRACE_CORE_ONLY)
  target_sources(headrace_capi PRIVATE no_arrow.cc)
else()
  target_sources(headrace_capi PRIVATE arrow_load.cc)
  target_link_libraries(headrace_capi PRIVATE headrace::codec)
endif()

set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(headrace_capi PRIVATE "LINKER:--version-script=${exports}")
# Its users need no C++ compiler, so it passes on no C++ standard.
# The ABI only grows, so the name that programs load stays libheadrace.so.0 in every release.
set_target_properties(headrace_capi PROPERTIES
  OUTPUT_NAME headrace VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS "${exports}"
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" INTERFACE_COMPILE_FEATURES "")
