cmake_minimum_required(VERSION 3.25)
project(heatsink VERSION 0.1.0 LANGUAGES CXX)

option(HEATSINK_TESTS "Build the tests" OFF)
set(HEATSINK_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
# Packing neighbouring fields into vectors takes more instructions than it saves on the request path.
add_compile_options(-fno-tree-slp-vectorize -fno-plt)
# The request path is one long function. GCC would guess that its far end is rarely reached, and
# compile that for size.
add_link_options($<$<CXX_COMPILER_ID:GNU>:--param=hot-bb-frequency-fraction=100000>)
add_compile_definitions(HEATSINK_VERSION="${PROJECT_VERSION}")
if(HEATSINK_SANITIZE)
  add_compile_options(-fsanitize=${HEATSINK_SANITIZE} -fno-sanitize-recover=all -g1 -UNDEBUG)
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)  # Sanitizers mislead it.
  add_compile_definitions(HEATSINK_SANITIZE _GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${HEATSINK_SANITIZE})
elseif(NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)  # The request path crosses six modules.
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library libevent hiredis jsoncpp gflags libglog libssl libcrypto libxxhash zlib yaml-cpp
                libsystemd)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()
find_library(hashkit hashkit REQUIRED)  # It has no pkg-config file.

# A module is a folder in src/ and in include/heatsink/. It may use only those listed before it.
function(add_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC include)
  target_link_libraries(${name} PUBLIC ${ARGN})
  # One translation unit a module builds faster, and lets the request path inline across files.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

add_module(base PkgConfig::libcrypto)
add_module(net base PkgConfig::libevent PkgConfig::libglog PkgConfig::libssl Threads::Threads)
add_module(resp base PkgConfig::hiredis)
add_module(command resp)
add_module(config net command PkgConfig::jsoncpp PkgConfig::gflags)
add_module(service net PkgConfig::libsystemd)
add_module(twemproxy config PkgConfig::yaml-cpp)
add_module(report config)
add_module(stats report Threads::Threads)
add_module(hot report)
add_module(backend report)
add_module(routing backend PkgConfig::zlib ${hashkit})
add_module(fleet hot backend)
add_module(lease backend)
add_module(proxy fleet lease routing)
add_module(forecast hot routing)

include(src/stats/page/embed.cmake)

add_executable(heatsink src/main.cc)
target_link_libraries(heatsink PRIVATE forecast proxy stats service twemproxy)

# scripts/bench builds these, and scripts/demo the last.
add_executable(floor EXCLUDE_FROM_ALL scripts/lib/bench/floor.cc)
add_executable(delay EXCLUDE_FROM_ALL scripts/lib/bench/delay.cc)
add_executable(stream EXCLUDE_FROM_ALL scripts/lib/harness/stream.cc)
target_link_libraries(delay PRIVATE Threads::Threads)

include(scripts/package/package.cmake)

if(HEATSINK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
