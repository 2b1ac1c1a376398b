# The Debian package: cpack --config BUILD/CPackConfig.cmake
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Tensorwell <tensorwell@example.invalid>" CACHE STRING
  "The package's maintainer")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)

# Staged through DESTDIR, so that the service names /usr/bin and not the staging folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "A daemon that serves tensors over HTTP and as shared buffers, with its systemd
units, a command-line tool, and two C libraries: its client, and its engine.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3) # for fusermount3
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file postinst prerm postrm triggers)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/systemd/debian/${file})
endforeach()

set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/before_packing.cmake)
set(CPACK_TENSORWELL_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_TENSORWELL_GPUS_FROM "${gpus_from}")
set(CPACK_TENSORWELL_CUDA "${CMAKE_CUDA_COMPILER_VERSION}")
set(CPACK_TENSORWELL_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")

include(CPack)
