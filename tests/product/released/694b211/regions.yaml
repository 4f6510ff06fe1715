# yaml-language-server: $schema=../docs/pipeline.schema.json
# Parts of one picture, each classified by itself.    streamproc run configs/regions.yaml
# With --web 8080, drag a rectangle on the video to get its numbers.
version: 1
source: demo
seconds: 9
classifier: {model: resnet18-160, max_results: 1}
regions:                    # [x, y, width, height] in the upright picture
  subject: [200, 120, 560, 560]
  corner:
    rect: [780, 20, 160, 160]
    classifier:             # a model of its own
      model: samples/model_unquant.tflite
      labels: samples/labels.txt
      preset: teachable-machine
gate: {max_age: 2.0}        # skip the model while a region is still
sinks:
  - window
