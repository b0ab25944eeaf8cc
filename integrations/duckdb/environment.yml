# The release of DuckDB that `./dev test duckdb` builds the extension for. `./dev` takes the headers of the same
# release from DuckDB's npm package, and runs the tests with the main environment's Python.
name: headrace-duckdb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libduckdb=1.4.3
  - python-duckdb=1.4.3
  - duckdb-cli=1.4.3
  # As in the main environment, so that their files are shared.
  - python=3.12
