# The toolchain and libraries of the full build. `./dev` creates this environment outside the checkout.
name: headrace
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx=14
  - cmake>=3.25
  - ninja
  - ccache
  - mold
  - pkg-config
  # Core
  - libboost-devel
  - libprotobuf
  - libabseil
  - spdlog
  - openssl
  - xxhash
  - lz4-c
  - zstd
  # Columnar, lake and command line
  - libarrow=23
  # This brings the RE2 and utf8proc that expressions use.
  - libarrow-compute=23
  - libparquet=23
  - libsqlite
  - simdjson
  - libiconv
  - libarchive
  - croaring
  - cli11
  - libpq
  # ADBC and Python
  - libadbc-driver-manager=1.10
  - python=3.12
  - nanobind
  - scikit-build-core
  - pip
  # Tests, lint and benchmark peers
  - gtest
  - gmock
  - libarrow-flight=23
  - pyarrow=23
  - python-duckdb=1.5.1
  - libduckdb=1.5.1
  - libadbc-driver-sqlite
  - libadbc-driver-postgresql
  - postgresql
  - seaweedfs
  - pandas
  - polars
  - curl
  - requests
  - pytest
  - pytest-xdist
  - ruff
  - mypy
  - clang-format=22
  - clang-tools=22
  - clang-22  # For the headers that clang-tidy needs, and to build the fuzzers.
  - compiler-rt22
