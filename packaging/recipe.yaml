# The conda package: the program, the C and C++ libraries, and the Python package. `./dev package` builds it.
package:
  name: headrace
  version: ${{ env.get("HEADRACE_VERSION") }}

source:
  path: ..

build:
  script:
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
    content: |
      cmake -C packaging/settings.cmake -B build/conda -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release \
        -DPython_EXECUTABLE="$PYTHON" -DHEADRACE_PYTHON_INSTALL_DIR="$SP_DIR"
      cmake --build build/conda --parallel "$CPU_COUNT"
      cmake --install build/conda
      # So that pip knows that the package is there.
      mkdir "$SP_DIR/headrace-$PKG_VERSION.dist-info"
      printf 'Metadata-Version: 2.1\nName: headrace\nVersion: %s\n' "$PKG_VERSION" \
        >"$SP_DIR/headrace-$PKG_VERSION.dist-info/METADATA"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - ccache
    - cmake >=3.25
    - ninja
    - pkg-config
  host:
    - cli11
    - croaring
    - libabseil
    - libadbc-driver-manager 1.10.*
    - libarchive
    - libarrow 23.*
    - libarrow-compute 23.*
    - libboost-devel
    - libiconv
    - libparquet 23.*
    - libpq
    - libprotobuf
    - libsqlite >=3.51.3
    - libutf8proc
    - lz4-c
    - nanobind
    - openssl
    - python
    - re2
    - simdjson
    - spdlog
    - xxhash
    - zlib
    - zstd
  run:
    - python
  ignore_run_exports:
    from_package:
      - libboost-devel  # Only its headers and its CMake package are used.

tests:
  - script:
      - python try_package.py
      - test "$(headrace scan copy --lake lake --count)" = 2
    files:
      recipe: [try_package.py]
  - package_contents:
      include: [headrace/client.h]
      lib: [headrace]
      files: [lib/cmake/Headrace/HeadraceConfig.cmake, lib/pkgconfig/headrace.pc]

about:
  summary: Brings rows to a database in source order, exactly once and in bounded memory
  license: Apache-2.0
  license_file: LICENSE
