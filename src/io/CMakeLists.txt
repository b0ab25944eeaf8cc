headrace_library(io
  SOURCES
    decompressor.cc
    files.cc
    input.cc
    s3.cc
    stream.cc
    text_encoding.cc
  PUBLIC headrace::codec
  PRIVATE Iconv::Iconv PkgConfig::headrace_xxhash PkgConfig::headrace_zstd)
