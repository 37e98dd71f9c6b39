# Lists an FMCW radar's targets, with their range, speed and angle. See docs/guide/jobs.md.
name: mimo
vars:
  input: ../data/mimo/adc.bin
  shape: [64, 8, 64] # chirps of each transmitter, transmitters x receivers, samples
  grouped: 1 # 1 for a DCA1000's I I Q Q, and 0 for I Q I Q
  transmitters: 2 # which take turns
  wavelength_m: 0.0039
  slope_hz_per_s: 3.0e+13
  sample_rate_hz: 4.0e+6
  chirp_interval_s: 5.0e-5 # from one transmitter's to the next's
  threshold_db: 15
  out: out
source:
  file: {path: $input, dtype: cint16, shape: $shape, axes: ybx}
stages:
  - expr: |
      ungrouped = where(index(x) % 2, imag(v(x=-1)) + 1j * imag(v), real(v) + 1j * real(v(x=1)))
      where($grouped, ungrouped, v)
  - fft: {id: ranges, axes: x, window: hann}
  - fft: {id: cube, axes: y, window: hann, shift: true}
  - magnitude: {power: true}
  - reduce: {id: map, op: sum, axes: b}
  # A peak lies at the top of a parabola through the logarithms of three bins.
  - expr:
      id: range
      border: wrap
      expression: |
        before = log(map(x=-1) / map); after = log(map(x=1) / map)
        bin = index(x) + (before - after) / (2 * (before + after))
        bin / size(x) * $sample_rate_hz * 299792458 / (2 * $slope_hz_per_s)
  - expr:
      id: cycles # from one chirp to the next
      border: wrap
      expression: |
        before = log(map(y=-1) / map); after = log(map(y=1) / map)
        bin = index(y) - size(y) // 2 + (before - after) / (2 * (before + after))
        bin / size(y) / $transmitters
  - expr: {id: speed, expression: cycles * $wavelength_m / (2 * $chirp_interval_s)}
  # A target moves on while the transmitters take turns.
  - expr: {id: array, expression: cube * exp(-2j * pi * cycles * (index(b) * $transmitters // size(b)))}
  - fft: {id: beams, axes: b, size: 128, shift: true}
  - magnitude: {id: gains, power: true}
  - reduce: {id: beam, op: argmax, axes: b}
  - expr: {id: angle, expression: asin(beam / 64 - 1) * 180 / pi}
  - cfar:
      from: map
      threshold_db: $threshold_db
      columns: {range_m: range, speed_m_per_s: speed, angle_deg: angle}
sinks:
  - file: {from: map, path: $out/map.tif}
  - file: $out/targets.csv
