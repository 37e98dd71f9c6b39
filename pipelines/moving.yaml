# Publishes the objects that differ from the median of the latest frames. See docs/guide/jobs.md.
name: moving
vars:
  input: tcp://127.0.0.1:5555
  output: tcp://127.0.0.1:5556
  frames: 9
  level: 30
  min_area: 6
source:
  zmq: {bind: $input, socket: pull}
stages:
  - group: {frames: $frames, step: 1}
  - reduce: {id: background, op: median, axes: t}
  - expr: {id: change, expression: abs(source - background)}
  - threshold: {level: $level}
  - label: {min_area: $min_area, values: change}
sinks:
  - zmq: {bind: $output, socket: pub, topic: objects, from: label.objects}
