gpufleet_target(lab LINK kube)
