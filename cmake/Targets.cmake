# Settings go on each target rather than on the directory, so that none leaks into a project that embeds this one.
function(headrace_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                             PRIVATE "${PROJECT_SOURCE_DIR}/src")
  # Options are plain structs, meant to be initialized in part.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -fno-semantic-interposition)
  if(HEADRACE_DEVELOPER)
    target_compile_options(${target} PRIVATE -Werror)
  elseif(NOT HEADRACE_INSTALL AND NOT PROJECT_IS_TOP_LEVEL)
    # A project that embeds this one builds only the layers that it links.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports these falsely inside std::string and std::optional.
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-maybe-uninitialized)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_UNITY_BUILD)
    # GCC takes an included source for a header, and mixes up the bounds of like functions that it has merged.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage> -Wno-array-bounds)
  endif()
  if(HEADRACE_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all
                           -fno-omit-frame-pointer -Wno-maybe-uninitialized -Wno-tsan)
    # These layers use Abseil's hash tables, which GCC cannot compile with the checks for null (GCC bug 71962).
    if(HEADRACE_SANITIZE MATCHES "undefined" AND target MATCHES "decoders|formats|lake")
      target_compile_options(${target} PRIVATE -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
    endif()
    target_link_options(${target} PUBLIC -fsanitize=${HEADRACE_SANITIZE})
  endif()
endfunction()

# headrace_library(NAME [SHARED] SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes the layer headrace::NAME.
function(headrace_library name)
  cmake_parse_arguments(arg "SHARED" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  if(arg_SHARED)
    add_library(headrace_${name} SHARED ${arg_SOURCES})
  else()
    add_library(headrace_${name} STATIC ${arg_SOURCES})
  endif()
  add_library(headrace::${name} ALIAS headrace_${name})
  headrace_configure(headrace_${name})
  # Users of the installed library need none of Boost's headers.
  list(TRANSFORM arg_PRIVATE REPLACE "^Boost::headers$" "$<BUILD_INTERFACE:Boost::headers>")
  target_link_libraries(headrace_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  set_property(GLOBAL APPEND PROPERTY HEADRACE_LAYERS ${name})
endfunction()

# headrace_program(NAME SOURCES ... [LINK ...]) makes a program in the build's bin folder.
function(headrace_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  headrace_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()
