# Turns a push-broom camera's counts into reflectance, then into a vegetation index.
name: ndvi
vars:
  input: ../data/fields/counts.hdr
  dark: ../data/fields/dark.npy
  white: ../data/fields/white.npy
  red: 13 # 660 nm
  infrared: 22 # 840 nm
  out: out
source:
  file: {path: $input}
stages:
  - calibrate: {dark: $dark, flat: $white, axes: xb}
  - expr:
      id: ndvi
      expression: (b[$infrared] - b[$red]) / (b[$infrared] + b[$red])
  - stats
sinks:
  - file: {from: ndvi, path: $out/ndvi.tif}
  - file: {path: $out/ndvi.csv}
