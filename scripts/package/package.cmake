# `cmake --install build`, and a .deb from `cpack --config build/CPackConfig.cmake`.
include(GNUInstallDirs)

install(CODE "set(source \"${PROJECT_SOURCE_DIR}\")
              set(man_folder \"${CMAKE_INSTALL_MANDIR}\")
              set(doc_folder \"${CMAKE_INSTALL_DOCDIR}\")")
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/install.cmake)
install(TARGETS heatsink)
install(FILES conf/backend.acl conf/grafana-dashboard.json conf/haproxy.cfg conf/prometheus-rules.yml
        DESTINATION ${CMAKE_INSTALL_DATADIR}/heatsink)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC PATTERN heatsink.1 EXCLUDE)

set(CPACK_GENERATOR DEB)
# Debian requires an address. The project has none, so this one can never be delivered to.
set(CPACK_PACKAGE_CONTACT "The heatsink project <maintainers@heatsink.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Redis proxy that answers hot commands from memory")
set(CPACK_PACKAGE_DESCRIPTION "heatsink finds hot commands by itself, caches their replies, and drops a reply\nwhen its key is written. It stands in front of fixed servers, Redis Cluster or\nSentinel.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/${file})
endforeach()
include(CPack)
