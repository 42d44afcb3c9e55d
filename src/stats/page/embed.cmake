# Builds the live page into the program. Each file here is served under its own name.
file(GLOB_RECURSE page_names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR}
     ${CMAKE_CURRENT_LIST_DIR}/*.html ${CMAKE_CURRENT_LIST_DIR}/*.css ${CMAKE_CURRENT_LIST_DIR}/*.js)
set(page_files "")
foreach(name ${page_names})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} text)
  string(APPEND page_files "{\"/${name}\", R\"page(${text})page\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${name})
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/page_files.h.in generated/page_files.h @ONLY)
target_include_directories(stats PRIVATE ${PROJECT_BINARY_DIR}/generated)
