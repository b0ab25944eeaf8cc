# Spark, for its tests and its benchmark. `./dev` creates this beside the main environment, whose Python runs it.
name: headrace-spark
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pyspark=4.1
  - openjdk=21
  # As in the main environment, so that their files are shared.
  - python=3.12
  - pyarrow=23
