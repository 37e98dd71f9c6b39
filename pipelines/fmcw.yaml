# Makes a range-Doppler map of each FMCW frame, and lists its targets. See docs/guide/radar.md.
name: fmcw
vars:
  input: ../data/fmcw/movers.ci16
  shape: [128, 8, 128] # chirps, antennas, samples
  threshold_db: 15
  out: out
source:
  file: {path: $input, dtype: cint16, shape: $shape, axes: ybx}
stages:
  - range_doppler: {window: hann}
  - cfar: {guard: 2, train: 4, threshold_db: $threshold_db}
sinks:
  - file: {from: range_doppler, path: $out/map.tif}
  - file: {path: $out/detections.jsonl}
