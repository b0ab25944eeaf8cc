headrace_library(codec
  SOURCES
    arrow_status.cc
    conversion.cc
    dictionary_strings.cc
    expanded_size.cc
    keyed_table.cc
    names.cc
    plain_type.cc
    row_digest.cc
    small_chunks.cc
    sql_parser.cc
    decoder.cc
    encoder.cc
    table_cast.cc
    validate.cc
  PUBLIC headrace::encoder headrace::types
  PRIVATE PkgConfig::headrace_xxhash)

# What a program that sends Arrow links. The lake needs only the codec.
headrace_library(columnar SOURCES append.cc PUBLIC headrace::client headrace::codec)

# GCC's -O2 leaves loops of unknown length scalar.
set_source_files_properties(validate.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release,RelWithDebInfo>:-O3>)
