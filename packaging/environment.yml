# The tools of `./dev package`, which creates this beside the main environment.
name: headrace-packaging
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build
  - auditwheel
  - patchelf
  - wheel
  - python=3.12
