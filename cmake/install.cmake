# Installs the C interface: into the Python package for a wheel, and otherwise under the prefix.
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR convolt/lib)
  set(CMAKE_INSTALL_BINDIR convolt/lib)
  set(CMAKE_INSTALL_INCLUDEDIR convolt/include)
else()
  include(GNUInstallDirs)
endif()

install(TARGETS convolt EXPORT convolt
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}
  RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES native/include/conv.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# The name that KML's callers link with. A copy, since a wheel cannot hold a link.
install(PROGRAMS $<TARGET_LINKER_FILE:convolt> DESTINATION ${CMAKE_INSTALL_LIBDIR}
  RENAME libkconv$<TARGET_LINKER_FILE_SUFFIX:convolt>)

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/convolt)
  write_basic_package_version_file(convoltConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(EXPORT convolt NAMESPACE convolt:: FILE convoltConfig.cmake DESTINATION ${package_folder})
  install(FILES ${PROJECT_BINARY_DIR}/convoltConfigVersion.cmake DESTINATION ${package_folder})

  # Relative to the file itself, so that `cmake --install --prefix` and a moved tree both work.
  file(RELATIVE_PATH to_include
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/convolt.pc.in convolt.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/convolt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
