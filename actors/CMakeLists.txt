gpufleet_target(actors PCH caf LINK informers ${CAF_CORE})
