assay_sources(sources EXCLUDE "main\\.cpp$")
assay_layer(harness ${sources})
target_link_libraries(assay_harness PUBLIC assay_exporters $<TARGET_NAME_IF_EXISTS:assay_results>
                                    PRIVATE CLI11::CLI11 CURL::libcurl nlohmann_json::nlohmann_json)
# The harness waits for its workers, so its compile time matters more than its speed.
target_compile_options(assay_harness PRIVATE -O1)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/assay)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bundled ${PROJECT_BINARY_DIR}/share/assay/bundled SYMBOLIC)
