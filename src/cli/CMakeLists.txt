headrace_program(headrace
  SOURCES
    command.cc
    main.cc
    parquet_output.cc
    row_output.cc
    scan_command.cc
    table_command.cc
    text_table.cc
    values.cc
  LINK
    CLI11::CLI11
    headrace::lake
)
# Parsing arguments takes no time, but optimizing the parser does.
set_source_files_properties(main.cc PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS HEADRACE_VERSION="${PROJECT_VERSION}")
