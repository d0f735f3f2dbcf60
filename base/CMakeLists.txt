gpufleet_target(base LINK ${CCTZ})
