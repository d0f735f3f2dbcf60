gpufleet_target(informers LINK kube metrics)
