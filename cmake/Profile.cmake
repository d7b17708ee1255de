# Profile-guided and link-time optimization, with GCC. BACKSTOP_PROFILE is `generate`, `use` or unset.
if(NOT BACKSTOP_PROFILE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  return()
endif()

set(profile ${PROJECT_SOURCE_DIR}/build/profile)
add_compile_options(-flto=auto -fprofile-prefix-path=${PROJECT_BINARY_DIR})
add_link_options(-flto=auto)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Else it copies and clears with `rep` instructions, which are slower to start than the C library.
  add_compile_options(-mstringop-strategy=libcall)
endif()

if(BACKSTOP_PROFILE STREQUAL generate)
  add_compile_options(-fprofile-generate=${profile})
  add_link_options(-fprofile-generate)
else()
  # What the training never ran is optimized as usual. Its threads count without locks, so sums can be off.
  add_compile_options(-fprofile-use=${profile} -fprofile-partial-training -fprofile-correction)
  # Tests and generated files have no profile that fits.
  add_compile_options(-Wno-missing-profile -Wno-coverage-mismatch)
endif()
