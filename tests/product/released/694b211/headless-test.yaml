# yaml-language-server: $schema=../docs/pipeline.schema.json
# A frame-rate test that needs no camera and no display. It exits with 1 if a threshold is missed:
#     streamproc bench configs/headless-test.yaml --min-fps 10 --max-latency-ms 250
version: 1
source: {uri: synthetic, size: 1920x1080, format: nv21, fps: 30, orientation: 6}
seconds: 3
classifier: {model: resnet18-160}
sinks: []
