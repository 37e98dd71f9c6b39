# One of any number of workers that share a NATS queue. See docs/guide/nats.md.
name: worker
vars:
  url: nats://127.0.0.1:4222
  root: ../data # where messages may name files
  out: out
source:
  nats: {url: $url, subject: frames, root: $root}
stages:
  - gaussian: {sigma: 2}
sinks:
  - file: {path: "$out/{seq:06}.tif", sync: true}
