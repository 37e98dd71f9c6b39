# For `gpipe serve`. docs/guide/service.md explains the keys.
pipelines:
  - ../pipelines/stream.yaml
  # - {path: ../pipelines/stream.yaml, name: left, set: {input: "tcp://127.0.0.1:5565"}}
http: 127.0.0.1:9470
device: auto
drain_s: 10
# A restart cannot bring back an absent consumer, and would lose the frames that wait for it.
wait_for_consumers: true
