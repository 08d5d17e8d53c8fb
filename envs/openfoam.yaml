# The solvers, and what the scripts that drive them import.
channels: [conda-forge]
dependencies:
  - openfoam=2412
  - python=3.11
  - numpy>=2.0
  - pandas>=2.2
  - pyarrow>=17
  - pydantic>=2.9
  - scipy>=1.15
