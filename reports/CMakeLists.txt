gpufleet_target(reports LINK rules)
