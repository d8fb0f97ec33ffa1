# `cmake --install`: the executables and their data, laid out as harness/installation.h says, and the
# libraries with a package for find_package(Assay).
include(CMakePackageConfigHelpers)

# `assay` finds share/assay from its own folder, so these two destinations cannot be configured.
install(TARGETS assay assay-worker RUNTIME DESTINATION bin)
install(PROGRAMS ${device_workers} DESTINATION bin)
install(FILES harness/devices/device.sh DESTINATION share/assay)
install(DIRECTORY bundled DESTINATION share/assay)
install(DIRECTORY harness/peers/worker/ DESTINATION share/assay/peer_worker PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/assay/include DESTINATION share/assay)
file(CONFIGURE OUTPUT package/assay CONTENT "source <(assay completion bash)\n")
install(FILES ${PROJECT_BINARY_DIR}/package/assay DESTINATION share/bash-completion/completions)

foreach(layer runtime backends exporters)
  install(TARGETS assay_${layer} EXPORT AssayTargets)
  install(DIRECTORY ${layer} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/assay FILES_MATCHING PATTERN *.h)
endforeach()

# For a worker with a back end of the user's own.
install(TARGETS assay_worker EXPORT AssayTargets)
install(DIRECTORY harness/worker harness/protocol DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/assay/harness
        FILES_MATCHING PATTERN *.h)

# A static XNNPACK lives in a cache folder, which may be gone when a consumer links, so it comes along.
set(xnnpack_destination ${CMAKE_INSTALL_LIBDIR}/assay/xnnpack)
set(xnnpack_archives ${XNNPACK_LIBRARIES})
list(FILTER xnnpack_archives INCLUDE REGEX "\\.a$")
if(XNNPACK_FOUND AND xnnpack_archives)
  install(FILES ${xnnpack_archives} DESTINATION ${xnnpack_destination}/lib)
  install(FILES ${XNNPACK_INCLUDE_DIR}/xnnpack.h ${XNNPACK_INCLUDE_DIR}/pthreadpool.h
          DESTINATION ${xnnpack_destination}/include OPTIONAL)
endif()

set(package_destination ${CMAKE_INSTALL_LIBDIR}/cmake/Assay)
configure_package_config_file(cmake/AssayConfig.cmake.in package/AssayConfig.cmake
                              INSTALL_DESTINATION ${package_destination} PATH_VARS xnnpack_destination)
write_basic_package_version_file(package/AssayConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT AssayTargets NAMESPACE Assay:: DESTINATION ${package_destination})
install(FILES ${PROJECT_BINARY_DIR}/package/AssayConfig.cmake ${PROJECT_BINARY_DIR}/package/AssayConfigVersion.cmake
              cmake/FindXNNPACK.cmake cmake/library_dependencies.cmake
        DESTINATION ${package_destination})
