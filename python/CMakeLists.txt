find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
if(NOT nanobind_ROOT)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind 2 CONFIG REQUIRED)

nanobind_add_module(headrace_python STABLE_ABI NB_DOMAIN headrace NB_SUPPRESS_WARNINGS NOSTRIP PROTECT_STACK
  native/client.cc native/frames.cc native/interpreter.cc native/lake.cc native/readable.cc
  native/replication.cc native/server.cc native/values.cc)
headrace_configure(headrace_python)
target_link_libraries(headrace_python PRIVATE headrace::adbc headrace::formats headrace::lake headrace::pipeline
  headrace::replication headrace::server)
# Exports only its entry point, since another library in the process may have its own copy of the static layers.
target_link_options(headrace_python PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(nanobind-static-abi3 PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

# A folder for PYTHONPATH. Its sources are links, so that an edit needs no build.
set(site "${PROJECT_BINARY_DIR}/site-packages")
set_target_properties(headrace_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${site}/headrace")
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.py headrace/*.py* headrace/py.typed)
file(MAKE_DIRECTORY "${site}/headrace")
foreach(source IN LISTS sources)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${source}" "${site}/${source}" SYMBOLIC)
endforeach()

set(HEADRACE_PYTHON_INSTALL_DIR "" CACHE STRING "Where the component \"python\" goes, such as a site-packages folder")
if(HEADRACE_PYTHON_INSTALL_DIR)
  install(TARGETS headrace_python LIBRARY DESTINATION "${HEADRACE_PYTHON_INSTALL_DIR}/headrace" COMPONENT python)
  if(SKBUILD)  # A wheel brings the program too. See _headrace_wheel.py.
    install(TARGETS headrace RUNTIME DESTINATION headrace/bin COMPONENT python)
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    install(FILES "${source}" DESTINATION "${HEADRACE_PYTHON_INSTALL_DIR}/${folder}" COMPONENT python)
  endforeach()
endif()
