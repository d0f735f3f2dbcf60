# Optimising test code would take longer than running it.
add_compile_options($<$<CONFIG:Release>:-O0>)

foreach(folder unit sim e2e node deploy scripts)
  add_subdirectory(${folder})
endforeach()
