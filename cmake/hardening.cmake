# The hardening that distributions expect, as far as the toolchain has it. These
# are options of the directory, so a target that sets its own takes none.

include(CheckCSourceCompiles)

# Sets `result` if the compiler and the C library take the flags with no warning.
function(check_hardening result)
  list(JOIN ARGN " " flags)
  set(CMAKE_REQUIRED_FLAGS "-Werror -O2 ${flags}")
  check_c_source_compiles("#include <string.h>\nint main(void) { return 0; }"
                          ${result})
endfunction()

add_compile_options(-fPIE -fstack-protector-strong)
add_link_options(-pie LINKER:-z,relro,-z,now,-z,noexecstack)

foreach(flag -fstack-clash-protection -fcf-protection
             -mbranch-protection=standard)
  string(MAKE_C_IDENTIFIER "HAVE${flag}" supported)
  check_hardening(${supported} ${flag})
  if(${supported})
    add_compile_options(${flag})
  endif()
endforeach()

# The fortified functions need an optimiser, and bypass a sanitizer's own.
if(NOT KERNELSFS_SANITIZE AND NOT CMAKE_C_FLAGS MATCHES "-fsanitize|_FORTIFY")
  check_hardening(HAVE_FORTIFY_3 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
  set(optimised $<CONFIG:Release,RelWithDebInfo,MinSizeRel>)
  set(level $<IF:$<BOOL:${HAVE_FORTIFY_3}>,3,2>)
  add_compile_options($<${optimised}:-U_FORTIFY_SOURCE>
                      $<${optimised}:-D_FORTIFY_SOURCE=${level}>)
endif()
