# Cuts a complex image to the range band and spacing of a narrower one, so that the two can
# interfere. See docs/guide/jobs.md.
name: common_band
vars:
  input: ../data/pair/second.npy
  rate_mhz: 48 # of the input's samples
  shift_mhz: 10 # the input's carrier less the other image's
  band_mhz: 20 # the other image's
  step: 2
  out: out
source:
  file: $input
stages:
  - expr: v * exp(2j * pi * (index(x) * $shift_mhz % $rate_mhz) / $rate_mhz)
  - fft: x
  - expr: |
      mhz = min(index(x), size(x) - index(x)) * $rate_mhz / size(x)
      where(mhz <= $band_mhz / 2, v, 0)
  - fft: {axes: x, inverse: true}
  - crop: {x: [0, 0, $step]}
sinks:
  - file: $out/common_band.npy
