if(ASSAY_DEVICE_PLATFORM)
  # The harness sends a worker ids, so a device needs no tokenizer.
  assay_sources(sources EXCLUDE "^tokenizer/|^generation/prompt")
else()
  assay_sources(sources)
  set(text_libraries ICU::uc PkgConfig::pcre2 PkgConfig::sentencepiece PkgConfig::simdjson)
endif()
assay_layer(runtime ${sources} program_generated.h)
add_custom_command(OUTPUT program_generated.h DEPENDS program/program.fbs
                   COMMAND ${FLATC} --cpp --scoped-enums -o . ${CMAKE_CURRENT_SOURCE_DIR}/program/program.fbs)
target_include_directories(assay_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(assay_runtime PRIVATE nlohmann_json::nlohmann_json ${text_libraries} PkgConfig::xxhash Threads::Threads)
set_source_files_properties(dtype.cpp program/layout.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(generation/softmax.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-trapping-math")
