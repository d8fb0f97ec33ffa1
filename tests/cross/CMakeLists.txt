# The back ends' conformance suite alone, for another architecture. It needs a cross compiler and no library
# built for the target: fmt is used as headers, and GoogleTest is compiled from its sources.
cmake_minimum_required(VERSION 3.22)
project(AssayCross LANGUAGES C CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(GNUInstallDirs)
include(${root}/cmake/toolchain.cmake)
include(${root}/cmake/layers.cmake)
find_package(Threads REQUIRED)

add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
target_compile_options(fmt::fmt INTERFACE -idirafter/usr/include)

set(runtime dtype.cpp platform/cpu.cpp platform/file.cpp platform/mapping.cpp program/graph.cpp
            program/layout.cpp program/recipe.cpp program/scheme.cpp)
list(TRANSFORM runtime PREPEND ${root}/runtime/)
assay_layer(runtime ${runtime})
add_subdirectory(${root}/backends backends)

set(gtest /usr/src/googletest/googletest)
set(gmock /usr/src/googletest/googlemock)
set(tests ${root}/tests/backends/kernels_test.cpp ${root}/tests/backends/scheduling_test.cpp)
add_executable(conformance ${tests} ${gtest}/src/gtest-all.cc ${gmock}/src/gmock-all.cc ${gmock}/src/gmock_main.cc)
target_compile_options(conformance PRIVATE -O0)
target_include_directories(conformance SYSTEM PRIVATE ${root}/tests ${gtest} ${gtest}/include ${gmock} ${gmock}/include)
target_link_libraries(conformance PRIVATE assay_backends)
target_link_options(conformance PRIVATE -static)
