# Each file here is a built-in matrix. It is built as a user's would be, and what it prints is kept as data.
set(folder ${PROJECT_BINARY_DIR}/share/assay/matrices)
file(MAKE_DIRECTORY ${folder})
file(GLOB sources CONFIGURE_DEPENDS *.cpp)

foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name}_matrix ${source})
  set_target_properties(${name}_matrix PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_include_directories(${name}_matrix PRIVATE ${PROJECT_BINARY_DIR}/share/assay/include)
  target_compile_options(${name}_matrix PRIVATE -O0)
  add_custom_command(OUTPUT ${folder}/${name}.cells DEPENDS ${name}_matrix
                     COMMAND ${name}_matrix > ${folder}/${name}.cells)
  list(APPEND matrices ${folder}/${name}.cells)
endforeach()

add_custom_target(matrices DEPENDS ${matrices})
install(FILES ${matrices} DESTINATION share/assay/matrices)
