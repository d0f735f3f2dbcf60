# Not a CTest test: `make node-test` prepares the guest and runs it.
gpufleet_target(node_tests PROGRAM PCH test LINK lab GTest::gmock_main)
add_dependencies(node_tests gpufleet)
