# Builds each tests/fuzz/NAME_fuzz.cpp as the program NAME_fuzz.
file(GLOB sources CONFIGURE_DEPENDS tests/fuzz/*_fuzz.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE backstop_gateway)
  target_include_directories(${name} PRIVATE src)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
