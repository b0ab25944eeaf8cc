headrace_program(headrace
  SOURCES
    command.cc
    main.cc
    values.cc
  LINK
    CLI11::CLI11
    headrace::base
)
# Parsing arguments takes no time, but optimizing the parser does.
set_source_files_properties(main.cc PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS HEADRACE_VERSION="${PROJECT_VERSION}")
