# device-worker-<platform> builds that preset's worker, and puts it beside assay-worker, where the harness looks.
# Once one is there, building `assay` builds it too, so that a device never runs older code than the host.
file(GLOB device_workers CONFIGURE_DEPENDS ${PROJECT_BINARY_DIR}/assay-worker.*-*)

foreach(platform linux-aarch64 linux-x86_64 android-aarch64)
  set(folder ${PROJECT_BINARY_DIR}/devices/${platform})
  set(worker ${PROJECT_BINARY_DIR}/assay-worker.${platform})
  add_custom_target(device-worker-${platform} USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR} -B ${folder} --preset ${platform} --log-level=WARNING > /dev/null
    COMMAND ${CMAKE_COMMAND} --build ${folder} --target assay-worker
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${folder}/assay-worker ${worker})
  if(worker IN_LIST device_workers)
    add_dependencies(assay device-worker-${platform})
  endif()
endforeach()
