# yaml-language-server: $schema=../docs/pipeline.schema.json
# The first camera, in a window.    streamproc run configs/webcam.yaml
version: 1
source:
  uri: 0
  # size: 1280x720          # `streamproc cameras` lists the modes
  # orientation: 6          # if it lies on its side, and needs a clockwise quarter turn
preprocess:
  - flip: horizontal        # like a mirror
classifier:
  model: resnet18           # downloaded on first use; resnet18-160 is nearly twice as fast
  max_results: 3
sinks:
  - window
  # - web: 8080
