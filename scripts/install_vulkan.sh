#!/usr/bin/env bash
# Installs what the vulkan back end needs to build, Mesa's drivers (among them lavapipe, which runs on the CPU), and
# the tools that its tests use. Build again afterwards.
set -euo pipefail

exec "$(dirname "$0")/setup.sh" glslc libvulkan-dev libvulkan-volk-dev libvulkan1 mesa-vulkan-drivers \
  spirv-cross vulkan-validationlayers
