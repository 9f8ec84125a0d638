# cmake --install build --prefix PREFIX [--component sdk|programs]
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Crowfly)

install(TARGETS crowfly_shared EXPORT Crowfly
  LIBRARY COMPONENT sdk
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY protocol/include/crowfly sdk/include/crowfly TYPE INCLUDE COMPONENT sdk)
# The library has no public dependency, so its exported target is the whole package.
install(EXPORT Crowfly NAMESPACE Crowfly:: FILE CrowflyConfig.cmake DESTINATION ${package_folder} COMPONENT sdk)
write_basic_package_version_file(CrowflyConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/CrowflyConfigVersion.cmake DESTINATION ${package_folder} COMPONENT sdk)

install(TARGETS crowfly crowfly-target crowfly-gateway crowfly-sidecar RUNTIME COMPONENT programs)
install(PROGRAMS scripts/crowfly-jbof TYPE SBIN COMPONENT programs)
install(PROGRAMS packaging/remove-dead-mounts DESTINATION libexec/crowfly COMPONENT programs)

# Each page is made from the program's --help, as the program is installed.
function(install_manual name program section)
  set(page ${CMAKE_INSTALL_MANDIR}/man${section}/${name}.${section})
  install(CODE "
    cmake_path(APPEND CMAKE_INSTALL_PREFIX [[${page}]] OUTPUT_VARIABLE page)
    message(STATUS \"Installing: \$ENV{DESTDIR}\${page}\")
    execute_process(COMMAND [[${PROJECT_SOURCE_DIR}/packaging/manual]] [[${program}]] ${section}
                            \"\$ENV{DESTDIR}\${page}\" COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${page}\")" COMPONENT programs)
  install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${name} COMPONENT programs)
endfunction()

install_manual(crowfly $<TARGET_FILE:crowfly> 1)
install_manual(crowfly-gateway $<TARGET_FILE:crowfly-gateway> 8)
install_manual(crowfly-sidecar $<TARGET_FILE:crowfly-sidecar> 8)
install_manual(crowfly-target $<TARGET_FILE:crowfly-target> 8)
install_manual(crowfly-jbof ${PROJECT_SOURCE_DIR}/scripts/crowfly-jbof 8)

install(FILES packaging/completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _crowfly
        COMPONENT programs)
install(FILES packaging/crowfly-gateway.service packaging/crowfly-sidecar.service DESTINATION lib/systemd/system
        COMPONENT programs)
install(FILES packaging/gateway.sysusers DESTINATION lib/sysusers.d RENAME crowfly.conf COMPONENT programs)
install(FILES packaging/sidecar.sysusers DESTINATION lib/sysusers.d RENAME crowfly-sidecar.conf COMPONENT programs)
install(FILES packaging/gateway.toml packaging/sidecar.toml monitoring/alerts.yml monitoring/dashboard.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/crowfly COMPONENT programs)
