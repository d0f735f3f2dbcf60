gpufleet_target(micro_bench PROGRAM LINK synthetic informers benchmark::benchmark_main)
