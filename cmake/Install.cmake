# `cmake --install`. The component Runtime has the program and the C library, and Development has the rest.
# What a layer needs is read from its link libraries, so a new dependency needs no line here.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/Headrace")
set(staged "${PROJECT_BINARY_DIR}/package")

# Unless the packager says otherwise, what is installed finds the libraries that it was linked with.
function(headrace_set_rpath target)
  if(NOT DEFINED CMAKE_INSTALL_RPATH)
    set_target_properties(${target} PROPERTIES
      INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}" INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

# Writes NAME.pc for the library LIBRARY, which links the targets that follow.
function(headrace_install_pc name library)
  set(requires "")
  set(libs "-l${library}")
  foreach(link IN LISTS ARGN)
    if(link MATCHES "^headrace::(.*)")
      list(APPEND requires "headrace-${CMAKE_MATCH_1}")
    elseif(link MATCHES "^PkgConfig::(.*)")
      list(TRANSFORM ${CMAKE_MATCH_1}_LIBRARIES PREPEND -l OUTPUT_VARIABLE flags)
      list(APPEND libs ${flags})
    elseif(link MATCHES "^absl::(.*)")
      list(APPEND requires "absl_${CMAKE_MATCH_1}")
    elseif(link MATCHES "^OpenSSL::")
      list(APPEND requires openssl)
    elseif(link MATCHES "^AdbcDriverManager::")
      list(APPEND requires adbc-driver-manager)
    elseif(link STREQUAL "Threads::Threads")
      list(APPEND libs -pthread)
    elseif(link MATCHES "^([^:]+)::")
      string(TOLOWER "${CMAKE_MATCH_1}" module)
      list(APPEND requires ${module})
    endif()
  endforeach()
  list(JOIN requires ", " requires)
  list(JOIN libs " " libs)
  file(RELATIVE_PATH to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/headrace.pc.in" "${staged}/${name}.pc" @ONLY)
  install(FILES "${staged}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT Development)
endfunction()

get_property(layers GLOBAL PROPERTY HEADRACE_LAYERS)
set(needs "")
foreach(layer IN LISTS layers)
  set(target headrace_${layer})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${layer})
  install(TARGETS ${target} EXPORT ${target}
    ARCHIVE COMPONENT Development
    LIBRARY COMPONENT Runtime NAMELINK_COMPONENT Development
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT ${target} NAMESPACE headrace:: FILE ${layer}.cmake DESTINATION "${package_folder}/layers/${layer}"
    COMPONENT Development)

  set(links "")
  if(layer STREQUAL "capi")
    headrace_set_rpath(${target})
    headrace_install_pc(headrace headrace)
  else()
    get_target_property(links ${target} LINK_LIBRARIES)
    list(FILTER links INCLUDE REGEX "^[A-Za-z0-9_]+::[A-Za-z]")
    headrace_install_pc(headrace-${layer} ${target} ${links})
  endif()
  string(APPEND needs "set(_headrace_links_${layer} \"${links}\")\n")
  foreach(link IN LISTS links)
    if(link MATCHES "^PkgConfig::(.*)")
      string(APPEND needs "set(_headrace_libraries_${CMAKE_MATCH_1} \"${${CMAKE_MATCH_1}_LIBRARIES}\")\n")
    endif()
  endforeach()
endforeach()

configure_file(cmake/HeadraceConfig.cmake.in "${staged}/HeadraceConfig.cmake" @ONLY)
write_basic_package_version_file("${staged}/HeadraceConfigVersion.cmake" COMPATIBILITY SameMajorVersion)
install(FILES "${staged}/HeadraceConfig.cmake" "${staged}/HeadraceConfigVersion.cmake"
  DESTINATION "${package_folder}" COMPONENT Development)

set(left_out "^$")
if(HEADRACE_CORE_ONLY)
  set(left_out "/(adbc|columnar|files|http|lake|replicate)\\.h$")
else()
  headrace_set_rpath(headrace)
  install(TARGETS headrace COMPONENT Runtime)
endif()
install(DIRECTORY include/ TYPE INCLUDE COMPONENT Development REGEX "${left_out}" EXCLUDE)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/licenses/headrace" COMPONENT Runtime)
