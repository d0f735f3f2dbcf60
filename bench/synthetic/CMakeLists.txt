gpufleet_target(synthetic LINK rules)
