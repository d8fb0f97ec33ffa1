# The worker for a device. It only runs programs, so it has no exporter and no tokenizer, and every library that
# is left is used as headers. Thus nothing but XNNPACK need be built for the target.
find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# Only these of the host's headers are visible, since its others are for another system.
set(headers ${PROJECT_BINARY_DIR}/host_headers)
file(MAKE_DIRECTORY ${headers})
foreach(entry flatbuffers fmt nlohmann unicode xxhash.h)
  find_path(ASSAY_HOST_${entry} ${entry} PATHS /usr/include /usr/local/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  file(CREATE_LINK ${ASSAY_HOST_${entry}}/${entry} ${headers}/${entry} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${headers})
add_compile_definitions(XXH_INLINE_ALL)
foreach(library fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash)
  add_library(${library} INTERFACE IMPORTED)
endforeach()

# As headers alone, fmt would be optimized again in every file. GCC can keep one copy of its functions for all.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  file(CONFIGURE OUTPUT fmt.cpp CONTENT "#define FMT_HEADER_ONLY\n#include <fmt/format.h>\n")
  add_library(fmt_functions STATIC ${PROJECT_BINARY_DIR}/fmt.cpp)
  target_compile_options(fmt_functions PRIVATE -O0 -fkeep-inline-functions)
  target_link_libraries(fmt::fmt INTERFACE fmt_functions)
else()
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
find_package(XNNPACK)

# A static executable needs nothing installed, but cannot load a GPU's or an NPU's library.
if(ANDROID AND EXISTS /usr/include/volk.c)
  file(COPY /usr/include/volk.c /usr/include/volk.h DESTINATION ${headers})
  set(VOLK_INCLUDE_DIR ${headers})
elseif(NOT ANDROID)
  set(VOLK_INCLUDE_DIR OFF)
endif()

add_subdirectory(runtime)
add_subdirectory(backends)

file(GLOB sources CONFIGURE_DEPENDS harness/protocol/*.cpp harness/worker/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(export_stages|reference_stage|main)\\.cpp$")
assay_layer(harness ${sources})
target_link_libraries(assay_harness PUBLIC assay_backends)
target_compile_options(assay_harness PRIVATE -O1)
add_executable(assay-worker harness/worker/main.cpp)
target_link_libraries(assay-worker PRIVATE assay_harness)
target_link_options(assay-worker PRIVATE -s $<$<NOT:$<PLATFORM_ID:Android>>:-static>)

add_subdirectory(tests/cross EXCLUDE_FROM_ALL)
