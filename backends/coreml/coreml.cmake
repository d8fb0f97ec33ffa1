# The package is written with protozero, which is only headers. Linking protobuf itself would crash, because
# Debian's SentencePiece exports another version of it. A worker built for a device writes no packages.
if(NOT CMAKE_CROSSCOMPILING)
  find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
endif()

set(here ${CMAKE_CURRENT_LIST_DIR})
if(PROTOZERO_INCLUDE_DIR)
  file(GLOB coreml_sources CONFIGURE_DEPENDS ${here}/*.cpp)
  list(FILTER coreml_sources EXCLUDE REGEX "absent\\.cpp$")
  target_sources(assay_backends PRIVATE ${coreml_sources})
  target_include_directories(assay_backends SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
  set_source_files_properties(${here}/weight_file.cpp PROPERTIES COMPILE_OPTIONS -O3)
else()
  target_sources(assay_backends PRIVATE ${here}/absent.cpp ${here}/package_folder.cpp)
endif()
