# Defines XNNPACK::XNNPACK when there is one new enough to have blockwise 4-bit kernels.
# It looks in ASSAY_XNNPACK_ROOT, then where scripts/setup.sh builds it, then in the system.
# For a device's worker, only one that was built for that platform will do.
set(_xnnpack_folder assay/xnnpack)
set(_xnnpack_only "")
if(ASSAY_DEVICE_PLATFORM)
  string(APPEND _xnnpack_folder -${ASSAY_DEVICE_PLATFORM})
  set(_xnnpack_only NO_DEFAULT_PATH)
endif()
if(DEFINED ENV{XDG_CACHE_HOME})
  set(_xnnpack_hints ${ASSAY_XNNPACK_ROOT} $ENV{XDG_CACHE_HOME}/${_xnnpack_folder})
else()
  set(_xnnpack_hints ${ASSAY_XNNPACK_ROOT} $ENV{HOME}/.cache/${_xnnpack_folder})
endif()

find_path(XNNPACK_INCLUDE_DIR xnnpack.h HINTS ${_xnnpack_hints} PATH_SUFFIXES include NO_CACHE ${_xnnpack_only})
if(XNNPACK_INCLUDE_DIR)
  file(STRINGS ${XNNPACK_INCLUDE_DIR}/xnnpack.h XNNPACK_BLOCKWISE_KERNELS
       REGEX "xnn_create_fully_connected_nc_qd8_f32_qb4w" LIMIT_COUNT 1)
  set(XNNPACK_LIBRARIES "")
  foreach(_name XNNPACK microkernels-prod pthreadpool cpuinfo)
    find_library(_xnnpack_${_name} ${_name} HINTS ${XNNPACK_INCLUDE_DIR}/../lib NO_CACHE ${_xnnpack_only})
    if(_xnnpack_${_name})
      list(APPEND XNNPACK_LIBRARIES ${_xnnpack_${_name}})
    endif()
  endforeach()
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(XNNPACK REQUIRED_VARS XNNPACK_INCLUDE_DIR _xnnpack_XNNPACK XNNPACK_BLOCKWISE_KERNELS)

if(XNNPACK_FOUND AND NOT TARGET XNNPACK::XNNPACK)
  add_library(XNNPACK::XNNPACK INTERFACE IMPORTED)
  target_include_directories(XNNPACK::XNNPACK INTERFACE ${XNNPACK_INCLUDE_DIR})
  target_link_libraries(XNNPACK::XNNPACK INTERFACE ${XNNPACK_LIBRARIES} Threads::Threads m)
endif()
