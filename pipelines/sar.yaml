# Focuses raw stripmap SAR echoes into a complex image and a quicklook. See docs/guide/sar.md.
name: sar
vars:
  input: ../data/sar/echo.ci8
  radar: ../data/sar/radar.yaml
  samples: 2048
  out: out
source:
  file: {path: $input, dtype: cint8, shape: [auto, $samples]}
stages:
  - range_compress: {radar: $radar}
  - corner_turn
  - azimuth_compress: {radar: $radar}
  - corner_turn: {id: slc}
  - multilook: {size: [4, 4]}
  - stretch: {scale: db}
sinks:
  - file: {from: slc, path: $out/slc.tif}
  - file: {path: $out/quicklook.png}
