# cmake --install build --prefix PREFIX [--component sdk|programs]
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Crowfly)

install(TARGETS crowfly_shared EXPORT Crowfly
  LIBRARY COMPONENT sdk
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY sdk/include/crowfly TYPE INCLUDE COMPONENT sdk)
# The library has no public dependency, so its exported target is the whole package.
install(EXPORT Crowfly NAMESPACE Crowfly:: FILE CrowflyConfig.cmake DESTINATION ${package_folder} COMPONENT sdk)
write_basic_package_version_file(CrowflyConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/CrowflyConfigVersion.cmake DESTINATION ${package_folder} COMPONENT sdk)

install(TARGETS crowfly crowfly-target crowfly-gateway RUNTIME COMPONENT programs)
