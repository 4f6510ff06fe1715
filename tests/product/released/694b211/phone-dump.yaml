# yaml-language-server: $schema=../docs/pipeline.schema.json
# Raw frames saved from an Android camera, whose sensor lies on its side.
#     streamproc run configs/phone-dump.yaml
version: 1
source:
  uri: samples/phone.nv21   # paths are relative to this file
  raw: 96x64:nv21           # the stored size, before the turn
  orientation: 6            # SENSOR_ORIENTATION 90 is 6, 180 is 3, and 270 is 8
  full_range: true          # as Android's cameras deliver it
  fps: 10
classifier:
  model: samples/model_unquant.tflite
  labels: samples/labels.txt
  preset: teachable-machine
  max_results: 1
sinks:
  - jsonl: "-"
