# Puts offlink before each compile and link of a project, and before any launcher that the project has, such as ccache.
#   cmake -DCMAKE_PROJECT_INCLUDE="$(offlink cmake-module)" ...
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "offlink's module needs CMake 3.21 or later")
endif()
cmake_policy(VERSION 3.21)
set_property(GLOBAL PROPERTY OFFLINK_PROGRAM "${CMAKE_CURRENT_LIST_DIR}/offlink")

# Sets `result` to the launcher of `rule` that applies to `target`, which is in `directory`.
function(offlink_get_rule_launcher result rule target directory)
  get_property(launcher TARGET ${target} PROPERTY ${rule})
  if(NOT launcher)
    get_property(launcher DIRECTORY "${directory}" PROPERTY ${rule})
  endif()
  if(NOT launcher)
    get_property(launcher GLOBAL PROPERTY ${rule})
  endif()
  set(${result} "${launcher}" PARENT_SCOPE)
endfunction()

function(offlink_launch_target target directory)
  get_property(program GLOBAL PROPERTY OFFLINK_PROGRAM)
  # No linker launcher reaches a device link, and CMake before 4.1 has none for CUDA, HIP or Fortran.
  offlink_get_rule_launcher(launcher RULE_LAUNCH_LINK ${target} "${directory}")
  set_property(TARGET ${target} PROPERTY RULE_LAUNCH_LINK "\"${program}\" ${launcher}")

  # A rule's launcher comes before a compiler's. It also gets assemblers, so it is used only if the project uses it.
  offlink_get_rule_launcher(launcher RULE_LAUNCH_COMPILE ${target} "${directory}")
  if(launcher)
    set_property(TARGET ${target} PROPERTY RULE_LAUNCH_COMPILE "\"${program}\" ${launcher}")
    return()
  endif()
  foreach(language C CXX CUDA HIP Fortran)
    get_property(launcher TARGET ${target} PROPERTY ${language}_COMPILER_LAUNCHER)
    set_property(TARGET ${target} PROPERTY ${language}_COMPILER_LAUNCHER "${program}" ${launcher})
  endforeach()
endfunction()

function(offlink_launch_directory directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(NOT type MATCHES "INTERFACE_LIBRARY|UTILITY")
      offlink_launch_target(${target} "${directory}")
    endif()
  endforeach()
  get_property(subdirectories DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    offlink_launch_directory("${subdirectory}")
  endforeach()
endfunction()

# A project may set its own launchers anywhere, so this waits until all of it has been read.
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL offlink_launch_directory "${CMAKE_SOURCE_DIR}")
