# One program for each folder, so that work on one area compiles only that area's tests.
function(unit_tests area)
  gpufleet_target(${area}_tests PROGRAM PCH test SOURCES ${area}/*.cpp LINK ${ARGN} GTest::gmock_main ${RAPIDCHECK})
  add_test(NAME unit.${area} COMMAND ${area}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(unit.${area} PROPERTIES LABELS unit)
endfunction()

unit_tests(rules rules)
unit_tests(render kube)
unit_tests(rollout rules)
unit_tests(kube kube)
unit_tests(metrics metrics)
unit_tests(informers informers)
