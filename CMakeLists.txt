cmake_minimum_required(VERSION 3.25)
project(backstop VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An LLM proxy that never passes broken output off as a success")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
option(BACKSTOP_TESTS "Build the tests" ON)
option(BACKSTOP_FUZZERS "Build the libFuzzer targets" OFF)

# Designated initializers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# GCC 12 reports overlaps and uninitialized reads inside std::string and std::optional that are not there.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
# In a unity build it takes every source file for a header.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
find_library(HIREDIS_LIBRARY hiredis REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_path(VALIJSON_INCLUDE_DIR valijson/validator.hpp REQUIRED)

if(BACKSTOP_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

include(cmake/Layer.cmake)
include(cmake/Ui.cmake)

# Each layer, and what it may use.
backstop_layer(core Boost::headers fmt::fmt simdjson::simdjson Threads::Threads)
backstop_layer(schema backstop_core Boost::url ${PCRE2_LIBRARY})
backstop_layer(config backstop_core yaml-cpp Boost::url ${PCRE2_LIBRARY})
backstop_layer(dialect backstop_core ZLIB::ZLIB)
backstop_layer(inspect backstop_dialect backstop_schema)
backstop_layer(policy backstop_config)
backstop_layer(net backstop_core OpenSSL::SSL ZLIB::ZLIB)
backstop_layer(state backstop_dialect backstop_schema backstop_config)
backstop_layer(provider backstop_net backstop_dialect backstop_config OpenSSL::Crypto)
backstop_layer(cost backstop_config ${PCRE2_LIBRARY})
backstop_layer(split backstop_dialect backstop_schema backstop_config ${PCRE2_LIBRARY})
backstop_layer(limits backstop_net backstop_state ${HIREDIS_LIBRARY})
backstop_layer(observe backstop_cost backstop_provider spdlog::spdlog)
backstop_embed_ui(backstop_observe)
backstop_layer(gateway backstop_inspect backstop_policy backstop_state backstop_provider backstop_observe
               backstop_split backstop_limits)
backstop_layer(simulator backstop_net)
backstop_layer(server backstop_gateway)
backstop_layer(cli backstop_server backstop_simulator CLI11::CLI11)

add_executable(backstop src/main.cpp)
target_link_libraries(backstop PRIVATE backstop_cli)
# It takes a twentieth off a small request's CPU time. Sanitizers bring an allocator of their own.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  find_package(mimalloc REQUIRED)
  target_link_libraries(backstop_server PRIVATE mimalloc)
  target_compile_definitions(backstop_server PRIVATE BACKSTOP_MIMALLOC)
endif()
include(cmake/Package.cmake)
if(BACKSTOP_FUZZERS)
  include(cmake/Fuzzers.cmake)
endif()
