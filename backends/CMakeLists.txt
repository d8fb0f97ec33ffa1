assay_sources(sources)
assay_layer(backends ${sources})
target_link_libraries(assay_backends PUBLIC assay_runtime)
