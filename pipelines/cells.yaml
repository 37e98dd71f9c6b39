# Counts the cells in each z-stack of a time series. See docs/guide/jobs.md.
name: cells
vars:
  input: ../data/cells/stack.tif
  flat: ../data/cells/flat.tif
  psf: ../data/cells/psf.npy
  per: null # b gives each channel a threshold of its own
  min_area: 10
  out: out
source:
  file: $input
stages:
  - calibrate: {flat: $flat}
  - register: {reference: first, border: nearest}
  - deconvolve: {psf: $psf, method: richardson_lucy, iterations: 10}
  - reduce: {id: projection, op: max, axes: z}
  - threshold: {level: otsu, per: $per}
  - label: {values: projection, min_area: $min_area}
sinks:
  - file: {from: register.shift, path: $out/drift.csv}
  - file: $out/labels.tif
  - file: {from: label.objects, path: $out/cells.csv}
