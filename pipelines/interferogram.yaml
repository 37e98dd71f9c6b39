# The interferometric phase and the coherence of two complex images on one grid. See docs/guide/jobs.md.
name: interferogram
vars:
  first: ../data/pair/first.npy
  second: ../data/pair/second.npy
  window: 5
  out: out
source:
  file: $first
stages:
  - expr: {id: cross, expression: source * conj(second), arrays: {second: $second}}
  - expr: {id: first_power, expression: abs(source) ** 2}
  - expr: {id: second_power, expression: abs(second) ** 2, arrays: {second: $second}}
  - box: {id: c, from: cross, size: $window}
  - box: {id: p, from: first_power, size: $window}
  - box: {id: q, from: second_power, size: $window}
  - expr: {id: coherence, expression: c / sqrt(p * q)}
  - expr: {id: phase, expression: arg(coherence)}
  - reduce: {id: all_c, from: cross, op: mean}
  - reduce: {id: all_p, from: first_power, op: mean}
  - reduce: {id: all_q, from: second_power, op: mean}
  - expr: {id: overall, expression: all_c / sqrt(all_p * all_q)}
sinks:
  - file: {from: coherence, path: $out/coherence.tif}
  - file: {from: phase, path: $out/phase.tif}
  - file: {from: overall, path: $out/overall.csv}
