# The bundled example. All its data is simulated with OpenFOAM (docs/cfd.md). Every key: docs/config.md.

field:
  cases: resources/example/cascade/cases.csv
  conditions: [incidence_deg, gap_pct, mach, wall_speed]
  coordinates: [y, z]  # pitchwise, and from the end wall
  quantity: omega
  period: {y: 0.045}
  loss: {total_pressure: pt, inlet_total: pt_in, inlet_static: p_in}
  cfd: &metres {units: {y: m, z: m}}
  measurement: *metres
  reference: *metres
  align_wakes: true
  traverse: {crop: true}
  weight: mass_flux
  vae: {held_out: 0.13}  # 25 fields, as in the paper

flutter:
  runs: resources/example/pitching/runs.csv
  chord: 0.156
  structure: {inertia: 0.001, stiffness: 0.30, damping: 0.002, span: 0.61, density: 1.225}
  velocities: [6.0, 6.5, 7.0, 7.5, 8.0, 8.5, 9.0, 10.0]
  sweep: {stiffness: [0.2, 0.45, 0.6], damping: [0.001, 0.004, 0.006]}

labels: {omega: 'loss coefficient $\omega$'}
