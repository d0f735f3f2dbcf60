gpufleet_target(rules SOURCES */*.cpp */*/*.cpp LINK base)
