add_test(NAME scripts.check_includes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_includes_test.sh)
set_tests_properties(scripts.check_includes PROPERTIES LABELS scripts)
