cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH assay_root)

# Sets `result` to the C++ sources below the current folder, less those whose path matches EXCLUDE.
function(assay_sources result)
  cmake_parse_arguments(ARG "" "EXCLUDE" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(FILTER sources EXCLUDE REGEX "\\.simd\\.cpp$")
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Parsing these is a quarter of the first build, so every layer shares one precompiled copy. Clang's would not be
# shared between checkouts, and a build without any shows a missing include.
function(assay_precompile_headers target)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU OR ASSAY_DEVICE_PLATFORM)
    return()
  endif()
  if(NOT TARGET assay_headers)
    file(CONFIGURE OUTPUT headers.cpp CONTENT "")
    add_library(assay_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/headers.cpp)
    target_link_libraries(assay_headers PRIVATE fmt::fmt)
    target_precompile_headers(assay_headers PRIVATE <algorithm> <chrono> <cmath> <filesystem> <fstream> <functional>
                              <map> <memory> <mutex> <numeric> <optional> <set> <span> <sstream> <vector> <fmt/format.h>)
  endif()
  target_precompile_headers(${target} REUSE_FROM assay_headers)
endfunction()

# Declares the folder <name> as the library Assay::<name>, whose headers are "assay/<name>/...".
# Each layer has an include folder that holds it alone, so including a layer that is not linked fails.
function(assay_layer name)
  set(include_dir ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_dir}/assay)
  file(CREATE_LINK ${assay_root}/${name} ${include_dir}/assay/${name} SYMBOLIC)

  add_library(assay_${name} STATIC ${ARGN})
  add_library(Assay::${name} ALIAS assay_${name})
  set_target_properties(assay_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(assay_${name} PUBLIC cxx_std_20)
  target_include_directories(assay_${name} PUBLIC $<BUILD_INTERFACE:${include_dir}>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(assay_${name} PUBLIC fmt::fmt)
  assay_precompile_headers(assay_${name})
endfunction()

# Compiles each *.simd.cpp below the current folder once for every instruction set of backends/cpu/isa.h.
function(assay_simd_sources target)
  set(isas baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND isas avx2 avx_vnni avx512)
    set(avx2_flags -mavx2 -mfma -mf16c)
    set(avx_vnni_flags ${avx2_flags} -mavxvnni)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    list(APPEND isas neon_dot neon_i8mm)
    set(neon_dot_flags -march=armv8.2-a+dotprod)
    set(neon_i8mm_flags -march=armv8.2-a+dotprod+i8mm)
  endif()

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.simd.cpp)
  foreach(isa ${isas})
    add_library(${target}_${isa} OBJECT ${sources})
    target_include_directories(${target}_${isa} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${target}_${isa} PRIVATE ASSAY_ISA=${isa})
    # Always optimized: a library function left out of line here could be shared with an older CPU's code.
    # Aligned, so that an unrelated change cannot move a kernel across cache lines.
    target_compile_options(${target}_${isa} PRIVATE -O2 -falign-functions=64 ${${isa}_flags})
    # Checking each of a kernel's many unrolled copies would take longer to compile than all the rest.
    if(ASSAY_SANITIZE)
      target_compile_options(${target}_${isa} PRIVATE -fno-sanitize=undefined,fuzzer-no-link)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
  endforeach()
endfunction()
