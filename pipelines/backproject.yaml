# Forms a ground image from a phase history and the antenna's track. See docs/guide/radar.md.
name: backproject
vars:
  input: ../data/arc/history.npy
  track: ../data/arc/track.npy
  first_hz: 9.4e9
  step_hz: 3e6
  size: 256
  spacing_m: 0.15
  out: out
source:
  file: {path: $input}
stages:
  - backproject:
      track: $track
      first_frequency_hz: $first_hz
      frequency_step_hz: $step_hz
      size: $size
      spacing_m: $spacing_m
  - stretch: {scale: db, percentiles: [50, 100]}
sinks:
  - file: {from: backproject, path: $out/ground.tif}
  - file: {path: $out/ground.png}
