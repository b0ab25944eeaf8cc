headrace_program(headrace
  SOURCES
    access.cc
    auth_file.cc
    command.cc
    completion_command.cc
    database_arguments.cc
    delete_command.cc
    destination.cc
    history_command.cc
    interrupt.cc
    lake_location.cc
    load_command.cc
    loads_command.cc
    log.cc
    main.cc
    parquet_output.cc
    progress_bar.cc
    receipt.cc
    rejects_file.cc
    replicate_command.cc
    replication_report.cc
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
    headrace::pipeline
    headrace::replication
    headrace::server
    headrace::wire
)
# Link only the libraries that the program calls. It starts sooner, since the loader searches them for each symbol.
target_link_options(headrace PRIVATE "LINKER:--as-needed")
# Do not lower the optimization of this file to build it sooner. The linker would take its copies of inline
# functions, such as those of std::string, for the whole program.
