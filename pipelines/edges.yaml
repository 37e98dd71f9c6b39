# Removes hot pixels, smooths, and shows the strength of the edges.
name: edges
vars:
  input: ../data/chart/blurred.tif
  sigma: 1
  out: out
source:
  file: {path: $input}
stages:
  - median: {size: 3}
  - gaussian: {sigma: $sigma}
  - convolve: {id: dx, kernel: [[1, 0, -1], [2, 0, -2], [1, 0, -1]]}
  - convolve: {id: dy, kernel: [[1, 2, 1], [0, 0, 0], [-1, -2, -1]], from: gaussian}
  - expr: sqrt(dx**2 + dy**2)
  - stretch
sinks:
  - file: {path: $out/edges.png}
