gpufleet_target(placement LINK base)
