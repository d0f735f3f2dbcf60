include(GNUInstallDirs)

# kubectl finds its plugins by name.
file(CREATE_LINK gpufleet ${PROJECT_BINARY_DIR}/kubectl-gpufleet SYMBOLIC)
install(TARGETS gpufleet)
install(FILES ${PROJECT_BINARY_DIR}/kubectl-gpufleet TYPE BIN)
install(DIRECTORY deploy/helm/gpufleet/ DESTINATION ${CMAKE_INSTALL_DATADIR}/gpufleet/chart)
install(FILES deploy/gpufleet.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/gpufleet)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

# The program writes its own completions.
function(install_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:gpufleet>\" completion ${shell} OUTPUT_FILE \"${script}\"
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()
install_completion(bash bash-completion/completions gpufleet)
install_completion(zsh zsh/vendor-completions _gpufleet)
install_completion(fish fish/vendor_completions.d gpufleet.fish)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The gpufleet project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Kubernetes controller that installs and upgrades NVIDIA GPU drivers")
set(CPACK_PACKAGE_DESCRIPTION "The controller, its kubectl plugin, its CRDs and its Helm chart.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Maintenance windows name time zones, and a kubeconfig with no CA of its own trusts the system's.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, tzdata")
include(CPack)
