# A binary of its own, since it exists only with QNN, and the emulator is slow.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(qnn_tests ${sources})
target_compile_options(qnn_tests PRIVATE -O0)
target_compile_definitions(qnn_tests PRIVATE "ASSAY_BUNDLED=\"${PROJECT_SOURCE_DIR}/bundled\"")
target_include_directories(qnn_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(qnn_tests PRIVATE assay_exporters GTest::gmock_main nlohmann_json::nlohmann_json)
add_test(NAME qnn COMMAND qnn_tests --gtest_brief=1)
