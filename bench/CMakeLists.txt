gpufleet_target(fleet_bench PROGRAM SOURCES fleet/*.cpp LINK lab)
add_dependencies(fleet_bench gpufleet)
