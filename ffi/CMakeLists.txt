# For FetchContent, with SOURCE_SUBDIR ffi, and for add_subdirectory. It defines the targets that find_package does, and
# cargo builds each library when something links it.
cmake_minimum_required(VERSION 3.19)
project(smitap NONE)

find_program(SMITAP_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
set(SMITAP_CARGO_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds smitap")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.rs ../core/*.rs ../adapters/*.rs)
list(APPEND sources Cargo.toml ../Cargo.lock)
set(cargo_flags --locked --package smitap-ffi --features sealed --target-dir "${SMITAP_CARGO_TARGET_DIR}")
# Cargo.toml says why, at the profile `library`.
set(with_flags "${CMAKE_COMMAND}" -E env "CARGO_BUILD_RUSTFLAGS=$ENV{CARGO_BUILD_RUSTFLAGS} -Cforce-frame-pointers=yes")
set(full "${SMITAP_CARGO_TARGET_DIR}/library")
set(lite "${SMITAP_CARGO_TARGET_DIR}/lite")
set(out "${CMAKE_CURRENT_BINARY_DIR}")

# A program finds the shared library by its soname, which names the releases that can stand in for one another.
file(STRINGS Cargo.toml abi REGEX "^abi = ")
string(REGEX MATCH "[0-9.]+" abi "${abi}")
set(soname "libsmitap.so.${abi}")

add_custom_command(OUTPUT "${out}/libsmitap.a" "${out}/${soname}"
  COMMAND ${with_flags} "SMITAP_SONAME=${soname}" "${SMITAP_CARGO}" build --profile library ${cargo_flags}
  COMMAND bash seal.sh "${full}/libsmitap_ffi.a" "${out}/libsmitap.a"
  COMMAND "${CMAKE_COMMAND}" -E copy "${full}/libsmitap_ffi.so" "${out}/${soname}"
  DEPENDS ${sources} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
add_custom_command(OUTPUT "${out}/libsmitap-lite.a"
  COMMAND ${with_flags} "${SMITAP_CARGO}" rustc --profile lite --crate-type staticlib --no-default-features ${cargo_flags}
  COMMAND bash seal.sh "${lite}/libsmitap_ffi.a" "${out}/libsmitap-lite.a"
  DEPENDS ${sources} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
add_custom_target(smitap_build_full DEPENDS "${out}/libsmitap.a" "${out}/${soname}")
add_custom_target(smitap_build_lite DEPENDS "${out}/libsmitap-lite.a")

function(smitap_import name kind file builder)
  add_library(smitap::${name} ${kind} IMPORTED GLOBAL)
  add_dependencies(smitap::${name} ${builder})
  set_target_properties(smitap::${name} PROPERTIES
    IMPORTED_LOCATION "${out}/${file}" INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/include")
endfunction()
smitap_import(static STATIC libsmitap.a smitap_build_full)
smitap_import(lite STATIC libsmitap-lite.a smitap_build_lite)
smitap_import(shared SHARED ${soname} smitap_build_full)
set_target_properties(smitap::static smitap::lite PROPERTIES INTERFACE_LINK_LIBRARIES "pthread;dl;m")
set_target_properties(smitap::shared PROPERTIES IMPORTED_SONAME ${soname})
add_library(smitap::smitap ALIAS smitap::static)
