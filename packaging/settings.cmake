# The first cache entries (cmake -C) of a package's build, which compiles everything once.
set(HEADRACE_PYTHON ON CACHE BOOL "")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
set(CMAKE_UNITY_BUILD ON CACHE BOOL "")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24 CACHE STRING "")

# With relative paths, ccache knows a build again in the new folder that pip clones into.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON CACHE BOOL "")
find_program(HEADRACE_CCACHE ccache)
if(HEADRACE_CCACHE)
  cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${root}" "${HEADRACE_CCACHE}" CACHE STRING "")
endif()
