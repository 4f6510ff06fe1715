# yaml-language-server: $schema=../docs/pipeline.schema.json
# Which birds came today? Each visit is counted once, with its best picture and a clip.
#
# 1. Copy this file to a folder of its own, and set FEEDER_URL to the camera's address.
# 2. streamproc run feeder.yaml, and watch at http://127.0.0.1:8080
# 3. How many of each?    streamproc history history --counts --since today
#
# The built-in model knows 59 kinds of bird. To name your own, sort the crops in stills/subjects into
# examples/NAME/, and switch on the `classifier` line. docs/guides/birds.md has the whole job.
version: 1
streams:
  feeder:
    source: ${FEEDER_URL}
follow:
  detector: motion
  min_size: 40                    # pixels, so that insects and leaves are passed over
  # mask: [[0, 0, 400, 40]]       # the camera's clock, or a branch that sways
# classifier: {teach: examples}
sinks:
  - history: {folder: history, days: 30}
  - snapshots: stills             # the best crop of each visit, to teach from
  - clips: {folder: clips, before: 2, after: 10, when: {kind: enter}}
  - web: 8080
  # - notify: {url: "${NOTIFY_URL}", when: {kind: leave}, cooldown: 600}
