gpufleet_target(controller_bench PROGRAM LINK synthetic actors CLI11::CLI11)
