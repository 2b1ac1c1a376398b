include(CMakePackageConfigHelpers)

# Programs that were linked against any release with this number run with the later ones.
set(abi_version 1)

# Makes a shared library public as lib${name}: it exports tw_ symbols alone, and is installed with
# its header and its files for pkg-config and CMake. The header is relative to the caller's folder.
function(publish_library target name header description)
  cmake_path(ABSOLUTE_PATH header)
  cmake_path(GET header PARENT_PATH header_dir)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${header_dir}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} EXPORT_NAME ${name} PUBLIC_HEADER ${header}
    VERSION ${abi_version}.${PROJECT_VERSION} SOVERSION ${abi_version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS ${target} EXPORT ${name})

  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/${name})
  write_basic_package_version_file(${name}-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(EXPORT ${name} NAMESPACE tensorwell:: FILE ${name}-config.cmake DESTINATION ${package_dir})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}-config-version.cmake DESTINATION ${package_dir})

  # Relative, so that the installed tree can be moved.
  file(RELATIVE_PATH PC_TO_PREFIX ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
