# Undoes a known blur. For a volume in a plain multi-page TIFF, add `stack: z` to the source.
name: deconvolve
vars:
  input: ../data/chart/blurred.tif
  psf: ../data/chart/psf.csv
  method: richardson_lucy
  iterations: 30
  out: out
source:
  file: {path: $input}
stages:
  - deconvolve: {psf: $psf, method: $method, iterations: $iterations}
sinks:
  - file: {path: $out/restored.tif}
