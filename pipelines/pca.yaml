# Finds a cube's principal components, and shows the first three as colours.
name: pca
vars:
  input: ../data/fields/reflectance.hdr
  components: 3
  out: out
source:
  file: {path: $input}
stages:
  - pca: {components: $components, whiten: true, save_model: $out/model.json}
  - crop: {b: [0, 3]}
  - stretch
sinks:
  - file: {from: pca, path: $out/scores.tif}
  - file: {from: pca.eigenvalues, path: $out/eigenvalues.csv}
  - file: {path: $out/components.png}
