# Puts the page's style and scripts into its HTML, and that into `target` as a string.
function(backstop_embed_ui target)
  set(folder ${PROJECT_SOURCE_DIR}/src/observe/ui)
  set(modules common.js figures.js charts.js requests.js list.js app.js)  # each after those that it imports
  foreach(name index.html theme.css style.css ${modules})
    file(READ ${folder}/${name} text_of_${name})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
  endforeach()

  # The modules become one, so their top-level names must differ.
  set(script "")
  foreach(name ${modules})
    string(REGEX REPLACE "\nimport [^;]*;" "" module "${text_of_${name}}")
    string(APPEND script "${module}")
  endforeach()
  set(style "${text_of_theme.css}${text_of_style.css}")
  string(CONFIGURE "${text_of_index.html}" page @ONLY)

  foreach(part style script)
    string(SHA256 hex "${${part}}")
    string(REGEX REPLACE "(..)" "\\\\x\\1" ${part}_hash ${hex})
  endforeach()
  configure_file(${folder}/page.cpp.in ui_page.cpp @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/ui_page.cpp)
endfunction()
