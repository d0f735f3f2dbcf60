gpufleet_target(rules SOURCES *.cpp render/*.cpp rollout/*.cpp plan/*.cpp LINK ${CCTZ})
