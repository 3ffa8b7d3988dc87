# Builds trusted_root.json into the program, as a C string.
set(trusted_root ${CMAKE_CURRENT_LIST_DIR}/trusted_root.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${trusted_root})
file(READ ${trusted_root} trusted_root_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," trusted_root_bytes ${trusted_root_bytes})
file(CONFIGURE OUTPUT trusted_root.c CONTENT
     "const unsigned char trusted_root_built_in[] = {${trusted_root_bytes}0};\n")
target_sources(resolver PRIVATE ${PROJECT_BINARY_DIR}/trusted_root.c)
