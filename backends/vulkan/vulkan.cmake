target_sources(assay_backends PRIVATE ${CMAKE_CURRENT_LIST_DIR}/absent.cpp)
