gpufleet_target(rules SOURCES *.cpp render/*.cpp rollout/*.cpp LINK ${CCTZ})
