# The worker is all that a gate builds and all that a device runs, so it has neither SQLite nor libcurl.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS protocol/*.cpp worker/*.cpp)
list(FILTER sources EXCLUDE REGEX "(main|absent_exporter)\\.cpp$")
add_library(assay_worker STATIC ${sources})
add_library(Assay::worker ALIAS assay_worker)
set_target_properties(assay_worker PROPERTIES EXPORT_NAME worker)
target_include_directories(assay_worker PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/harness>)
target_link_libraries(assay_worker PUBLIC assay_exporters PRIVATE nlohmann_json::nlohmann_json)
assay_precompile_headers(assay_worker)
add_executable(assay-worker worker/main.cpp)
target_link_libraries(assay-worker PRIVATE assay_worker)
# Only a device's worker links this; it is declared here for the linter.
add_library(assay_absent_exporter OBJECT EXCLUDE_FROM_ALL worker/absent_exporter.cpp)
target_link_libraries(assay_absent_exporter PRIVATE assay_worker)

assay_sources(sources EXCLUDE "^(protocol|worker)/|main\\.cpp$")
assay_layer(harness ${sources})
target_link_libraries(assay_harness PUBLIC assay_worker assay_results
                                    PRIVATE CLI11::CLI11 CURL::libcurl pugixml::pugixml nlohmann_json::nlohmann_json)
# The harness waits for its workers, so its compile time matters more than its speed.
if(ASSAY_SANITIZE)
  target_compile_options(assay_harness PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
else()
  target_compile_options(assay_harness PRIVATE -O1)
endif()

add_executable(assay cli/main.cpp)
target_link_libraries(assay PRIVATE assay_harness)
add_dependencies(assay assay-worker matrices)
set_source_files_properties(cli/command_line.cpp PROPERTIES COMPILE_DEFINITIONS
                            "ASSAY_VERSION=\"${PROJECT_VERSION}\";ASSAY_DESCRIPTION=\"${PROJECT_DESCRIPTION}\"")

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/assay)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/bundled ${PROJECT_BINARY_DIR}/share/assay/bundled SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/peers/worker ${PROJECT_BINARY_DIR}/share/assay/peer_worker SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/devices/device.sh ${PROJECT_BINARY_DIR}/share/assay/device.sh SYMBOLIC)
configure_file(matrix/matrix.h ${PROJECT_BINARY_DIR}/share/assay/include/assay/matrix.h COPYONLY)
