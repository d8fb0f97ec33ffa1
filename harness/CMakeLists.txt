assay_sources(sources EXCLUDE "main\\.cpp$")
assay_layer(harness ${sources})
target_link_libraries(assay_harness PUBLIC assay_exporters $<TARGET_NAME_IF_EXISTS:assay_results>
                                    PRIVATE CLI11::CLI11 CURL::libcurl nlohmann_json::nlohmann_json)
# The harness waits for its workers, so its compile time matters more than its speed.
target_compile_options(assay_harness PRIVATE -O1)

add_executable(assay cli/main.cpp)
target_link_libraries(assay PRIVATE assay_harness)
set_source_files_properties(cli/command_line.cpp PROPERTIES COMPILE_DEFINITIONS
                            "ASSAY_VERSION=\"${PROJECT_VERSION}\";ASSAY_DESCRIPTION=\"${PROJECT_DESCRIPTION}\"")

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/assay)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bundled ${PROJECT_BINARY_DIR}/share/assay/bundled SYMBOLIC)
