find_package(Threads REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(tl-expected REQUIRED)
find_package(CLI11 REQUIRED)
# Debian ships no usable CMake package for these.
find_library(CAF_CORE caf_core REQUIRED)
find_library(CCTZ cctz REQUIRED)
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)
find_library(UUID uuid REQUIRED)
find_path(UTFCPP utf8/core.h REQUIRED)
find_package(PkgConfig REQUIRED)
# Its flags select the layout of its classes, so they must be those that the library was built with.
pkg_check_modules(httplib REQUIRED cpp-httplib)

if(GPUFLEET_CAF_SOURCE)
  file(GLOB_RECURSE caf_sources ${GPUFLEET_CAF_SOURCE}/libcaf_core/src/*.cpp)
  add_library(caf_from_source STATIC ${caf_sources})
  # It dereferences a null pointer to an empty tuple, which is harmless but trips libstdc++'s assertions.
  target_compile_options(caf_from_source PRIVATE -w -U_GLIBCXX_ASSERTIONS)
  set_target_properties(caf_from_source PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  # Its one-letter macros would leak into the other sources.
  set_source_files_properties(${GPUFLEET_CAF_SOURCE}/libcaf_core/src/detail/ripemd_160.cpp
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(CAF_CORE caf_from_source)
endif()

if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  find_package(benchmark REQUIRED)
endif()
