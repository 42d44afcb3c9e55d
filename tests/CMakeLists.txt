find_package(GTest REQUIRED)

# Unit tests: one program for each module's folder. They are built without optimisation, for speed.
foreach(module base net resp command config report stats hot backend routing fleet lease proxy)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/*.cc)
  add_executable(${module}_test ${sources})
  target_include_directories(${module}_test PRIVATE .)
  target_link_libraries(${module}_test PRIVATE ${module} GTest::gmock_main)
  target_compile_definitions(${module}_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${module}_test PRIVATE -O0)
  set_target_properties(${module}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME unit.${module} COMMAND ${module}_test)
endforeach()
target_compile_options(hot_test PRIVATE -O1)  # It simulates millions of requests.

# The simulation has its own build of the code that it drives, in which guards can be switched off.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS simulation/*.cc ../src/hot/*.cc ../src/lease/*.cc
     ../src/proxy/client/*.cc ../src/proxy/data/*.cc ../src/proxy/request/*.cc ../src/proxy/schedule/*.cc)
foreach(name backend_facts blocking execution transactions watch)
  list(APPEND sources ../src/proxy/commands/${name}.cc)
endforeach()
add_executable(simulation_test ${sources})
target_include_directories(simulation_test PRIVATE .)
target_compile_definitions(simulation_test PRIVATE HEATSINK_SWITCHABLE_GUARDS)
target_compile_options(simulation_test PRIVATE -UNDEBUG)
target_link_libraries(simulation_test PRIVATE routing)
set_target_properties(simulation_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(HEATSINK_SANITIZE)
  set(seeds 600)
endif()
add_test(NAME simulation COMMAND simulation_test ${seeds})
get_property(unit_tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${unit_tests} PROPERTY LABELS sanitize)
add_test(NAME simulation.guards COMMAND simulation_test --guards)

# scripts/fuzz builds these, with clang.
add_custom_target(fuzzers)
file(GLOB files CONFIGURE_DEPENDS fuzz/*_fuzzer.cc)
foreach(file ${files})
  get_filename_component(target ${file} NAME_WE)
  add_executable(${target} EXCLUDE_FROM_ALL ${file})
  target_link_libraries(${target} PRIVATE fleet lease -fsanitize=fuzzer)
  add_dependencies(fuzzers ${target})
endforeach()

add_library(count_allocations MODULE support/count_allocations.cc)
add_library(test_module MODULE support/test_module.cc)
# redis-server loads it, and has no sanitizer's runtime.
target_compile_options(test_module PRIVATE -fno-sanitize=all)
target_link_options(test_module PRIVATE -fno-sanitize=all)

# End-to-end tests: the real program between real clients and real redis-servers.
set(HEATSINK_CONDA_FOLDER "" CACHE PATH "Where scripts/test put current servers and redis-py")
set(environment HEATSINK_BUILD=${PROJECT_BINARY_DIR} HEATSINK_SANITIZE=${HEATSINK_SANITIZE})
if(HEATSINK_CONDA_FOLDER)
  list(APPEND environment REDIS_PY_PYTHON=${HEATSINK_CONDA_FOLDER}/redis-py-7/bin/python)
  list(APPEND environment OLDEST_REDIS_SERVER=${HEATSINK_CONDA_FOLDER}/redis-server-6/bin/redis-server)
endif()

# Any further arguments are added to the suite's environment.
function(add_suite name file)
  add_test(NAME ${name} COMMAND /usr/bin/python3 -B -m pytest -q ${file})
  set_property(TEST ${name} PROPERTY ENVIRONMENT ${environment} ${ARGN})
endfunction()

# These suites depend most on what the server says, so they run on the current servers too.
set(server_dependent agents clients current_servers deployment differential eviction feature_pairs
                     hidden_keys instances isolation keyspace learning no_loss replica_lag script_fences
                     scripts shard_health user_rights users wait)
# CI runs these, and the unit tests, under ASan and UBSan too.
set(request_path backend_faults blocking cluster differential feature_pairs hidden_keys history
                 hot_cache instances isolation keyspace limits linearizable mget no_loss
                 outside_writes protocol pubsub quotas rebuilds
                 replica_lag replicas resharding rules safe_defaults script_fences scripts
                 sentinel_ports sharding shared_reads slow_lane tracking transactions user_rights
                 users wait)

file(GLOB files CONFIGURE_DEPENDS e2e/test_*.py)
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" suite ${file})
  add_suite(e2e.${suite} ${file})
  if(suite IN_LIST request_path)
    set_property(TEST e2e.${suite} PROPERTY LABELS sanitize)
  endif()
  if(HEATSINK_CONDA_FOLDER AND suite IN_LIST server_dependent)
    add_suite(e2e.${suite}.current_redis ${file}
              REDIS_SERVER=${HEATSINK_CONDA_FOLDER}/redis-server-8/bin/redis-server)
    add_suite(e2e.${suite}.current_valkey ${file}
              REDIS_SERVER=${HEATSINK_CONDA_FOLDER}/valkey-server-9/bin/valkey-server)
  endif()
endforeach()
