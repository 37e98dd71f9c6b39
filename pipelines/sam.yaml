# Classifies each pixel of a cube by its nearest reference spectrum.
name: sam
vars:
  input: ../data/fields/reflectance.hdr
  library: ../data/fields/library.csv
  out: out
source:
  file: {path: $input}
stages:
  - sam: {library: $library}
sinks:
  - file: {path: $out/classes.hdr}
  - file: {path: $out/classes.png}
  - file: {from: sam.angle, path: $out/angle.tif}
