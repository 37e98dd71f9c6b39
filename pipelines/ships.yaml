# Focuses a SAR strip of any length in blocks, and lists what is bright against its surroundings.
# See docs/guide/strips.md and docs/guide/radar.md.
name: ships
vars:
  input: ../data/sar/echo.ci8
  radar: ../data/sar/radar.yaml
  samples: 2048
  rows: 512
  threshold_db: 25
  out: out
source:
  file: {path: $input, dtype: cint8, shape: [auto, $samples], block: {rows: $rows, overlap: auto}}
stages:
  - range_compress: {radar: $radar}
  - corner_turn
  - azimuth_compress: {radar: $radar}
  - corner_turn: {id: slc}
  - multilook: {size: [4, 4]}
  - cfar: {method: os, guard: 8, train: 8, border: clip, threshold_db: $threshold_db}
sinks:
  - file: {from: slc, path: $out/slc.tif}
  - file: {from: multilook, path: $out/power.tif}
  - file: {path: $out/ships.csv}
