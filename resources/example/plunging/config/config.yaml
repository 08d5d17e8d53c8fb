# A wing that pitches and plunges about a preset angle. Its data is simulated with OpenFOAM (docs/cfd.md).
# Copy this folder and use `aerofit run` in it. Target `cfd_pitching` recomputes the data.

flutter:
  runs: runs.csv
  chord: 0.156
  structure:
    inertia: 0.001
    stiffness: 0.30
    damping: 0.002
    span: 0.61
    density: 1.225
    preset_deg: 8
    cubic: 0.25
    plunge: {mass: 0.6, stiffness: 95, damping: 0.8, static_moment: 0.003}
  velocities: [6.0, 7.0, 8.0]
  kick: 12
  next: {peak_deg: 72}

cfd:
  pitching:
    skip: [A, kick, check, convergence]
    train_velocities: [6, 8]
    band_hz: [2.8, 4.0]
    peak_deg: 64
    signal_c_s: [4.5, 10]
    test_amplitude_deg: 50
    test_amplitudes_deg: [50]
    test_frequencies_hz: [3.4]
    test_velocities: []
    free_velocities: [6, 8]
