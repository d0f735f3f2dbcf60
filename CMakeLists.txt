cmake_minimum_required(VERSION 3.25)
project(gpufleet VERSION 0.2.0 LANGUAGES CXX)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

foreach(folder base kube rules metrics informers actors reports cli)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

if(BUILD_TESTING)
  enable_testing()
  foreach(folder lab tests bench)
    add_subdirectory(${folder})
  endforeach()
endif()
