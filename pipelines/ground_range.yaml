# Notches interference out of raw SAR echoes, focuses them, and puts the image on flat ground.
# See docs/guide/jobs.md.
name: ground_range
vars:
  input: ../data/sar/reflectors.ci8
  radar: ../data/sar/radar.yaml
  samples: 512
  notch_ratio: 3 # a frequency goes if it has this many times the usual power
  height_m: 3500
  near_m: 4000 # from the nadir to column 0
  spacing_m: 1.5
  out: out
source:
  file: {path: $input, dtype: cint8, shape: [auto, $samples]}
stages:
  - fft: {id: spectrum, axes: x}
  - magnitude: {power: true}
  - reduce: {id: power, op: mean, axes: y}
  - reduce: {id: usual, op: median}
  - expr: where(power > $notch_ratio * usual, 0, spectrum)
  - fft: {axes: x, inverse: true}
  - range_compress: {radar: $radar}
  - corner_turn
  - azimuth_compress: {radar: $radar}
  - corner_turn: {id: slc}
  - expr:
      id: column
      expression: |
        delay = 2 * hypot($near_m + index(x) * $spacing_m, $height_m) / 299792458
        sample = (delay - meta.gpipe.radar.first_sample_delay_s) * meta.gpipe.radar.range_sample_rate_hz
        sample - meta.gpipe.column_offset
  - remap: {from: slc, x: column, order: 3}
  - magnitude
sinks:
  - file: $out/ground_range.tif
