find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)

# One binary a layer, from the sources in tests/<layer>. Tests may use any layer below the harness.
foreach(layer runtime backends exporters results harness)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/tests/backends/qnn/")
  if(NOT sources)
    continue()
  endif()
  add_executable(${layer}_tests ${sources})
  target_compile_options(${layer}_tests PRIVATE -O0)
  target_include_directories(${layer}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${layer}_tests PRIVATE assay_${layer} GTest::gmock_main nlohmann_json::nlohmann_json)
  add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1)
endforeach()
target_link_libraries(backends_tests PRIVATE assay_exporters)
set_source_files_properties(backends/released_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            "ASSAY_RELEASED_FILES=\"${CMAKE_CURRENT_SOURCE_DIR}/released\"")
add_dependencies(harness_tests assay)
target_link_libraries(harness_tests PRIVATE pugixml::pugixml)

if(ASSAY_WITH_QNN)
  add_subdirectory(backends/qnn)
endif()

# The thread pool and its tests again, under ThreadSanitizer.
add_executable(thread_pool_tsan EXCLUDE_FROM_ALL backends/scheduling_test.cpp ../backends/cpu/thread_pool.cpp)
target_compile_options(thread_pool_tsan PRIVATE -g -fsanitize=thread)
target_link_options(thread_pool_tsan PRIVATE -fsanitize=thread)
target_link_libraries(thread_pool_tsan PRIVATE assay_backends GTest::gmock_main)

# Any other build only declares the fuzzer, for the linter.
if(ASSAY_SANITIZE)
  add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/parsers.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT EXCLUDE_FROM_ALL fuzz/parsers.cpp)
endif()
target_link_libraries(fuzzer PRIVATE assay_worker assay_results PkgConfig::libzip)

# Each benchmarks/<name>.cpp is a Google Benchmark program, <name>, built by the target `benchmarks`.
add_custom_target(benchmarks)
file(GLOB sources CONFIGURE_DEPENDS benchmarks/*.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE assay_harness benchmark::benchmark_main)
  add_dependencies(benchmarks ${name})
endforeach()

# `assay` compiles these matrices when a benchmark runs; building them here lets the linter check them.
file(GLOB sources CONFIGURE_DEPENDS benchmarks/verdicts/*.cpp)
add_library(benchmark_matrices OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(benchmark_matrices PRIVATE ${PROJECT_BINARY_DIR}/share/assay/include)
add_dependencies(benchmarks benchmark_matrices)
