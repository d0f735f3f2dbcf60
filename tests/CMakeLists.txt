foreach(folder unit sim e2e)
  add_subdirectory(${folder})
endforeach()
