# Every target has the same flags, so that all can share a few precompiled headers.
include_directories(${PROJECT_SOURCE_DIR})
link_libraries(Threads::Threads fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json tl::expected simdjson::simdjson)

set(common_headers <algorithm> <atomic> <chrono> <deque> <filesystem> <functional> <map> <memory> <mutex> <optional>
    <set> <string> <thread> <unordered_map> <variant> <vector> <fmt/format.h> <nlohmann/json.hpp> <spdlog/spdlog.h>
    <tl/expected.hpp>)

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/pch.cpp CONTENT "")

# A unity build precompiles nothing, but includes the same headers, so that both kinds of build see the same code.
function(gpufleet_precompile name)
  add_library(pch_${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/pch.cpp)
  if(CMAKE_UNITY_BUILD)
    string(JOIN "\n#include " includes "#pragma once" ${common_headers} ${ARGN})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}_headers.hpp CONTENT "${includes}\n")
  else()
    target_precompile_headers(pch_${name} PRIVATE ${common_headers} ${ARGN})
  endif()
endfunction()

gpufleet_precompile(common)
gpufleet_precompile(caf <caf/all.hpp>)
if(BUILD_TESTING)
  gpufleet_precompile(test <gtest/gtest.h> <gmock/gmock.h>)
  target_link_libraries(pch_test PRIVATE GTest::gmock)
endif()

# gpufleet_target(NAME [PROGRAM] [PCH common|caf|test] [SOURCES glob...] [LINK target...])
# Makes a static library, or a program, from the .cpp files of the current folder.
function(gpufleet_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PROGRAM" "PCH" "SOURCES;LINK")
  if(NOT arg_SOURCES)
    set(arg_SOURCES *.cpp)
  endif()
  if(NOT arg_PCH)
    set(arg_PCH common)
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/pch.cpp)
  endif()
  if(arg_PROGRAM)
    add_executable(${name} ${sources})
  else()
    add_library(${name} STATIC ${sources})
  endif()
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  if(CMAKE_UNITY_BUILD)
    target_compile_options(${name} PRIVATE "SHELL:-include \"${PROJECT_BINARY_DIR}/${arg_PCH}_headers.hpp\"")
  else()
    target_precompile_headers(${name} REUSE_FROM pch_${arg_PCH})
  endif()
endfunction()
