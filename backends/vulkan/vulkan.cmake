# Exporting and planning need nothing. Running needs the headers and a shader compiler, but no library: volk
# opens the loader when a program asks for it.
set(folder ${CMAKE_CURRENT_LIST_DIR})
file(GLOB sources CONFIGURE_DEPENDS ${folder}/plan/*.cpp)
target_sources(assay_backends PRIVATE ${folder}/vulkan.cpp ${sources})

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan.h HINTS $ENV{VULKAN_SDK}/include)
find_path(VOLK_INCLUDE_DIR volk.c HINTS $ENV{VULKAN_SDK}/include PATH_SUFFIXES volk)
find_program(GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin)
if(NOT (VULKAN_INCLUDE_DIR AND VOLK_INCLUDE_DIR AND GLSLC))
  target_sources(assay_backends PRIVATE ${folder}/absent.cpp)
  return()
endif()

# Each shader becomes a list of numbers that api/shaders.cpp includes.
set(compiled ${CMAKE_CURRENT_BINARY_DIR}/shaders)
file(MAKE_DIRECTORY ${compiled})
file(GLOB shaders CONFIGURE_DEPENDS ${folder}/shaders/*.comp)
file(GLOB shader_parts CONFIGURE_DEPENDS ${folder}/shaders/*.glsl)
foreach(shader ${shaders})
  cmake_path(GET shader STEM name)
  add_custom_command(OUTPUT ${compiled}/${name}.spv.inc DEPENDS ${shader} ${shader_parts}
                     COMMAND ${GLSLC} -O -Werror --target-env=vulkan1.1 -mfmt=num ${shader}
                             -o ${compiled}/${name}.spv.inc)
  target_sources(assay_backends PRIVATE ${compiled}/${name}.spv.inc)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS ${folder}/api/*.cpp ${folder}/run/*.cpp)
target_sources(assay_backends PRIVATE ${sources})
set(includes ${compiled} ${VOLK_INCLUDE_DIR} ${VULKAN_INCLUDE_DIR})
list(REMOVE_ITEM includes ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
set_source_files_properties(${sources} PROPERTIES INCLUDE_DIRECTORIES "${includes}")
target_link_libraries(assay_backends PRIVATE ${CMAKE_DL_LIBS})
