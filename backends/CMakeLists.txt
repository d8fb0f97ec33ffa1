set(optional "^(executorch|vulkan|qnn|coreml)/")
if(XNNPACK_FOUND)
  assay_sources(sources EXCLUDE "${optional}|xnnpack/(absent|page_break)")
else()
  assay_sources(sources EXCLUDE "${optional}|xnnpack/(kernels|page_break)")
endif()
assay_layer(backends ${sources})
assay_simd_sources(assay_backends)
target_link_libraries(assay_backends PUBLIC assay_runtime PRIVATE Threads::Threads)
if(XNNPACK_FOUND)
  add_library(assay_page_break STATIC xnnpack/page_break.cpp)
  target_link_options(assay_page_break INTERFACE $<$<PLATFORM_ID:Linux,Android>:LINKER:--undefined=assay_page_break>)
  target_link_libraries(assay_backends PRIVATE $<BUILD_INTERFACE:assay_page_break> XNNPACK::XNNPACK)
endif()
set_source_files_properties(cpu/attention.cpp cpu/kv_cache.cpp xnnpack/kernels.cpp PROPERTIES COMPILE_OPTIONS -O3)
# Otherwise an unrelated change moves these kernels across cache lines, which can shift a decode step by 2%.
target_compile_options(assay_backends PRIVATE -falign-functions=64)

include(executorch/executorch.cmake)

# Each adds its sources, or a stand-in that says what the build lacks.
include(vulkan/vulkan.cmake)
include(qnn/qnn.cmake)
include(coreml/coreml.cmake)
