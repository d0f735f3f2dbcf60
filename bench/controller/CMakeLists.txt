gpufleet_target(controller_bench PROGRAM LINK synthetic actors CLI11::CLI11)
add_dependencies(controller_bench gpufleet)
