headrace_program(headrace
  SOURCES
    access.cc
    command.cc
    database_arguments.cc
    destination.cc
    interrupt.cc
    lake_location.cc
    load_command.cc
    log.cc
    main.cc
    parquet_output.cc
    progress_bar.cc
    receipt.cc
    rejects_file.cc
    row_output.cc
    scan_command.cc
    serve_command.cc
    status_command.cc
    table_command.cc
    text_table.cc
    upkeep.cc
    upkeep_commands.cc
    values.cc
  LINK
    CLI11::CLI11
    headrace::adbc
    headrace::client
    headrace::formats
    headrace::http
    headrace::lake
    headrace::server
    headrace::wire
)
# Do not lower the optimization of this file to build it sooner. The linker would take its copies of inline
# functions, such as those of std::string, for the whole program.
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS HEADRACE_VERSION="${PROJECT_VERSION}")
