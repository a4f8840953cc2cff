include(GNUInstallDirs)
install(TARGETS heapspy)
install(FILES heapspy.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES heapspy.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME heapspy)
# Debian's zsh looks in the first under /usr, and every zsh in the second under /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES _heapspy DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()
install(FILES ../README.md TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)
install(FILES ../third_party/charts/LICENSES TYPE DOC RENAME third-party-licenses)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds the line that leaks memory in a running process")
set(CPACK_PACKAGE_DESCRIPTION
    "Attaches with ptrace, samples allocations, scans for lost blocks and detaches.")
set(CPACK_PACKAGE_CONTACT "The heapspy project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
