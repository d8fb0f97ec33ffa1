assay_sources(sources)
assay_layer(results ${sources})
target_link_libraries(assay_results PRIVATE ${SQLITECPP_LIBRARY} SQLite::SQLite3 Boost::boost ICU::uc
                                            nlohmann_json::nlohmann_json)
