# Compiles the dashboard's files in, each as a function of report/page_files.h, so that a report needs no others.
function(assay_embed function file)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  string(APPEND embedded "std::string_view ${function}() { return R\"embedded(${text})embedded\"; }\n")
  set(embedded "${embedded}" PARENT_SCOPE)
endfunction()

set(page ${CMAKE_CURRENT_SOURCE_DIR}/report/page)
assay_embed(page_body ${page}/body.html)
assay_embed(page_style ${page}/style.css)
assay_embed(chart_library ${CHART_JS})
foreach(script model elements problems heat_map charts devices main)
  assay_embed(${script}_script ${page}/${script}.js)
endforeach()
file(CONFIGURE OUTPUT page_files.cpp @ONLY
     CONTENT "#include \"assay/results/report/page_files.h\"\nnamespace assay {\n@embedded@}\n")

assay_sources(sources)
assay_layer(results ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
target_link_libraries(assay_results PRIVATE ${SQLITECPP_LIBRARY} SQLite::SQLite3 ${CSV_LIBRARY} Boost::boost ICU::uc
                                            nlohmann_json::nlohmann_json)
# These see one run at a time, and the JSON library is slow to optimize.
set_source_files_properties(interchange/json_reader.cpp interchange/writers.cpp history/comparison_output.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
