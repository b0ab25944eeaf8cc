headrace_library(io
  SOURCES
    archive.cc
    decompressor.cc
    descriptor_stream.cc
    digest.cc
    file_series.cc
    files.cc
    footer.cc
    listing.cc
    input.cc
    s3.cc
    stream.cc
    text_encoding.cc
  PUBLIC headrace::codec
  PRIVATE Iconv::Iconv PkgConfig::headrace_archive PkgConfig::headrace_xxhash PkgConfig::headrace_zstd)
