include(GNUInstallDirs)

configure_file(packaging/railcheck.1.in railcheck.1 @ONLY)
# kubectl takes any kubectl-NAME on PATH for a plug-in.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/plugin)
file(CREATE_LINK railcheck ${PROJECT_BINARY_DIR}/plugin/kubectl-railcheck SYMBOLIC)

install(TARGETS railcheck)
install(DIRECTORY ${PROJECT_BINARY_DIR}/plugin/ TYPE BIN)
install(FILES ${PROJECT_BINARY_DIR}/railcheck.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME railcheck)
install(FILES LICENSE README.md CHANGELOG.md packaging/THIRD-PARTY.md TYPE DOC)
install(DIRECTORY docs deploy examples schemas skills TYPE DOC OPTIONAL USE_SOURCE_PERMISSIONS)
