gpufleet_target(reports SOURCES *.cpp */*.cpp LINK rules)
