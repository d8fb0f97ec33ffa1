# The back ends' conformance suite, in a device's build. GoogleTest is compiled from its sources.
set(gtest /usr/src/googletest/googletest)
set(gmock /usr/src/googletest/googlemock)
if(NOT EXISTS ${gtest})
  return()
endif()

set(tests ../backends/kernels_test.cpp ../backends/scheduling_test.cpp)
add_executable(conformance ${tests} ${gtest}/src/gtest-all.cc ${gmock}/src/gmock-all.cc ${gmock}/src/gmock_main.cc)
target_compile_options(conformance PRIVATE -O0)
target_include_directories(conformance SYSTEM PRIVATE .. ${gtest} ${gtest}/include ${gmock} ${gmock}/include)
target_link_libraries(conformance PRIVATE assay_backends)
target_link_options(conformance PRIVATE -static)
