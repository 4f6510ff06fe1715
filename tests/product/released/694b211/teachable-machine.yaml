# yaml-language-server: $schema=../docs/pipeline.schema.json
# A model from Teachable Machine: Export Model, TensorFlow Lite, then unzip its two files.
# The samples stand in for yours, and name the picture's strongest colour.
#     streamproc run configs/teachable-machine.yaml
version: 1
source: demo                # 0 for your webcam
seconds: 9                  # remove this to run until you quit
classifier:
  model: samples/model_unquant.tflite
  labels: samples/labels.txt
  preset: teachable-machine # its normalisation and its centre crop
state:
  enter: 0.8                # with few classes, one always scores high
  exit: 0.5
sinks:
  - window
