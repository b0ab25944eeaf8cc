headrace_library(encoder
  SOURCES arrow_encoder.cc body_writer.cc c_array.cc c_schema.cc chunk_writer.cc field.cc schema_message.cc
  PUBLIC headrace::base
  PRIVATE absl::inlined_vector)
