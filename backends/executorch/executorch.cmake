# The cross build of the kernels' tests has no flatc, and exports nothing.
if(NOT FLATC)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(assay_backends PRIVATE ${sources})
foreach(schema pte delegate)
  add_custom_command(OUTPUT ${schema}_generated.h DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${schema}.fbs
                     COMMAND ${FLATC} --cpp --scoped-enums -o . ${CMAKE_CURRENT_LIST_DIR}/${schema}.fbs)
  target_sources(assay_backends PRIVATE ${schema}_generated.h)
endforeach()
target_include_directories(assay_backends PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(assay_backends PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/package.cpp PROPERTIES COMPILE_OPTIONS -O3)
