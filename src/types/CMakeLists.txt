headrace_library(types
  SOURCES
    exact_cast.cc
    json_syntax.cc
    logical_type.cc
    lost_digits.cc
    parse_values.cc
    scalar_text.cc
    stored_text.cc
    text_dates.cc
    text_numbers.cc
    text_times.cc
    time_zone.cc
    value_text.cc
  PUBLIC headrace::base Arrow::arrow_shared
  PRIVATE simdjson::simdjson)
