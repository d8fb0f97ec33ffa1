assay_sources(sources)
assay_layer(exporters ${sources})
target_link_libraries(assay_exporters PUBLIC assay_runtime assay_backends
                                      PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip)
