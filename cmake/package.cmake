# `cpack --config build/CPackConfig.cmake` makes a .deb of what install.cmake installs.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME assay)
set(CPACK_PACKAGE_CONTACT "The Assay developers" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# A user's own matrix is compiled, and a gate checks commits out and builds them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, g++, git")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ccache, openssh-client, adb")
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
