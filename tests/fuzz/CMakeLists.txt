# A project of its own: it needs clang, and builds only the parsers. `make fuzz` runs it.
cmake_minimum_required(VERSION 3.25)
project(gpufleet_fuzz LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(CMAKE_CXX_STANDARD 20)
include(${root}/cmake/dependencies.cmake)

add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)
include_directories(${root})
link_libraries(fmt::fmt simdjson::simdjson yaml-cpp CURL::libcurl OpenSSL::Crypto ${CCTZ})

set(parsers
    base/check base/file base/fingerprint base/json base/text base/time
    rules/model/labels rules/model/node rules/model/selector rules/model/upgrade_record
    rules/model/evictions rules/model/gpu_ready rules/model/job rules/model/taint
    informers/collection informers/decode informers/decode_pods informers/framing informers/json_view
    informers/shared_labels
    kube/api/paths kube/auth/base64 kube/auth/kubeconfig kube/http/escape kube/http/server_url
    kube/yaml/documents kube/yaml/json_events kube/yaml/yaml_scalar kube/yaml/yaml_writer)
list(TRANSFORM parsers REPLACE "(.+)" "${root}/\\1.cpp")
# kube/auth/credentials.cpp is left out on purpose: no input can make a fuzzer read a file or run a plugin.
add_library(parsers STATIC ${parsers})
set_target_properties(parsers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

set(FUZZ_SECONDS 20 CACHE STRING "How long each fuzzer runs")
add_custom_target(fuzz)
foreach(name watch objects selector kubeconfig)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE parsers)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/corpus/${name})
  add_custom_target(fuzz_${name} USES_TERMINAL COMMENT "Fuzzing ${name}"
                    COMMAND ${name}_fuzzer -max_total_time=${FUZZ_SECONDS} -timeout=10 -verbosity=0 -print_final_stats=1
                            corpus/${name} ${PROJECT_SOURCE_DIR}/seeds/${name})
  add_dependencies(fuzz fuzz_${name})
endforeach()
