# Always under lib, never lib64: that is where systemd looks.
set(unit_dir lib/systemd/system)
install(FILES tensorwelld.socket tensorwelld-share.socket tensorwelld-nvidia.service
  DESTINATION ${unit_dir})
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME tensorwell.conf)

# The service names the daemon by its full path, and `cmake --install --prefix` can still change it.
string(CONFIGURE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  get_filename_component(DAEMON "@CMAKE_INSTALL_BINDIR@/tensorwelld" ABSOLUTE BASE_DIR "${prefix}")
  get_filename_component(unit "@unit_dir@/tensorwelld.service" ABSOLUTE BASE_DIR "${prefix}")
  string(REPLACE "%" "%%" DAEMON "${DAEMON}")
  message(STATUS "Installing: $ENV{DESTDIR}${unit}")
  configure_file("@CMAKE_CURRENT_SOURCE_DIR@/tensorwelld.service.in" "$ENV{DESTDIR}${unit}"
    @ONLY NO_SOURCE_PERMISSIONS)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
]] install_service @ONLY)
install(CODE "${install_service}")

install(FILES ../docs/man/tensorwell.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ../docs/man/tensorwelld.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ../CHANGELOG.md ../docs/daemon.md ../docs/install.md TYPE DOC)
