# yaml-language-server: $schema=../docs/pipeline.schema.json
# Several cameras that share one model, in a grid.    streamproc run configs/fleet.yaml --web 8080
# A real one is `garage: {source: "${GARAGE_URL}"}`, which keeps its password out of this file.
version: 1
seconds: 9
classifier: {model: resnet18-160}
gate: {max_age: 5}
max_fps: 10                 # for each stream
streams:
  front: {source: demo}
  back:
    source: demo
    preprocess:
      - flip: horizontal
    max_fps: 2
sinks:
  - window
  # - mqtt: {host: 127.0.0.1, username: cameras, password: "${MQTT_PASSWORD}"}
