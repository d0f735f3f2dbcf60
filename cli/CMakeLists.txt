gpufleet_target(cli_common SOURCES common/*.cpp LINK informers reports)
gpufleet_target(gpufleet PROGRAM LINK actors cli_common CLI11::CLI11 ${UUID})
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS GPUFLEET_VERSION="${PROJECT_VERSION}")
