# Unlike other test code, this runs for longer than it takes to optimise.
add_compile_options($<$<CONFIG:Release>:-O2>)

gpufleet_target(sim LINK actors placement)
gpufleet_target(simulate PROGRAM SOURCES programs/simulate.cpp LINK sim)
gpufleet_target(sim_tests PROGRAM PCH test SOURCES programs/*_test.cpp LINK sim GTest::gmock_main)

add_test(NAME sim COMMAND sim_tests)
set_tests_properties(sim PROPERTIES LABELS sim)
