headrace_library(expr
  SOURCES
    binder.cc
    casts.cc
    cells.cc
    expression.cc
    logic.cc
    macros.cc
    node.cc
    numbers.cc
    parser.cc
    patterns.cc
    ranges.cc
    texts.cc
    times.cc
    typing.cc
  PUBLIC headrace::codec
  PRIVATE OpenSSL::Crypto PkgConfig::headrace_re2 PkgConfig::headrace_utf8proc)
