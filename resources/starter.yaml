# A small study on synthetic data. Point it at your own files, and delete a section you do not need.
# Paths are relative to the study's folder; paths inside a sheet are relative to the sheet.

field:
  cases: cases.csv              # columns: case, cfd, measurement (empty if none), and the conditions
  conditions: [incidence, gap]  # columns of that sheet
  coordinates: [y, z]           # columns of the data files, pitchwise first (see: aerofit inspect FILE)
  quantity: omega               # the column to correct
  period: {y: 0.045}            # the pitch in m; delete if the plane is not periodic
  # If your files name or scale things differently:
  # cfd: {columns: {y: "Points:1", z: "Points:2"}, units: {y: m, z: m}}
  # measurement: {columns: {y: Pitchwise, z: Span}, units: {y: mm, z: mm}}
  # To compute the loss coefficient from total pressure:
  # loss: {total_pressure: pt, inlet_total: pt_in, inlet_static: p_in}
  # weight: mass_flux           # for the averages; by default, area

flutter:
  runs: runs.csv                # columns: run, file, role, velocity; a file has time_s, alpha_deg, and cl, cd or cm
  chord: 0.156                  # m
  # Delete the next two for the load models alone. Units: kg m2, N m/rad, N m s/rad, m, kg/m3; m/s.
  structure: {inertia: 0.001, stiffness: 0.30, damping: 0.002, span: 0.61, density: 1.225}
  velocities: [6.0, 7.0, 8.0, 9.0]
  kick: 6.0                     # rad/s
  # sweep: {stiffness: [0.2, 0.4]}   # the flutter boundary, with no retraining

labels: {omega: 'loss coefficient $\omega$', incidence: incidence (deg), gap: gap (%)}  # for the figures
style: config/journal.mplstyle  # edit it to restyle every figure
