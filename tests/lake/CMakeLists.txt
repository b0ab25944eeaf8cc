headrace_test(lake_test SOURCES commit_test.cc compact_test.cc creation_test.cc edit_test.cc evolve_test.cc inline_test.cc key_model_test.cc keys_test.cc lake_fixture.cc publish_test.cc shared_test.cc write_test.cc LINK headrace::lake)
# The parts that need no catalog.
headrace_test(lake_parts_test
  SOURCES parquet/encoder_test.cc random_rows.cc read/file_rows_test.cc read_ahead_test.cc sort/sorter_test.cc
  LINK headrace::lake Parquet::parquet_shared roaring::roaring)

# For test_faults.py.
add_library(disk_faults MODULE disk_faults.cc)
headrace_configure(disk_faults)
target_link_libraries(disk_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(disk_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
headrace_program(lake_steps SOURCES lake_steps.cc LINK headrace::lake)
