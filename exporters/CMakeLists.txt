assay_sources(sources)
assay_layer(exporters ${sources})
assay_simd_sources(assay_exporters)
target_link_libraries(assay_exporters PUBLIC assay_runtime assay_backends
                                      PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip)
set_source_files_properties(calibration/calibration.cpp quantization/encoder.cpp transforms/edited_checkpoint.cpp
                            transforms/smoothing.cpp PROPERTIES COMPILE_OPTIONS -O3)
