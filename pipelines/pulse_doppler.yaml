# The Doppler spectrum of each range gate, without what stands still. See docs/guide/jobs.md.
name: pulse_doppler
vars:
  input: ../data/gates/gates.ci16
  shape: [64, 16] # pulses, gates
  out: out
source:
  file: {path: $input, dtype: cint16, shape: $shape, axes: yx}
stages:
  - reduce: {id: clutter, op: mean, axes: y}
  - expr: source - clutter
  - fft: {axes: y, window: hann, shift: true}
  - magnitude: {power: true}
  - average
sinks:
  - file: $out/spectrum.tif
