cmake_minimum_required(VERSION 3.22)
project(Assay VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Exports, quantizes and runs Llama-family models, and catches their regressions")

option(ASSAY_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
set(ASSAY_XNNPACK_ROOT "" CACHE PATH "Where XNNPACK is installed; by default the set-up script's, or the system's")
option(ASSAY_SANITIZE "With Clang: build with ASan, UBSan and the fuzzer's coverage" OFF)
set(ASSAY_DEVICE_PLATFORM "" CACHE STRING "Set by a device's preset: build only the worker, for that platform")

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

if(ASSAY_DEVICE_PLATFORM)
  include(cmake/devices/worker.cmake)
  return()
endif()

include(cmake/dependencies.cmake)

add_subdirectory(runtime)
add_subdirectory(backends)
add_subdirectory(exporters)
add_subdirectory(results)
add_subdirectory(harness)
add_subdirectory(configs)
include(cmake/devices/targets.cmake)
include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()

if(ASSAY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
