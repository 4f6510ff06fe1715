"""Exports models as timm, torchvision, transformers and Ultralytics do, with each one's own answer.

Run by a Python that has those, with a picture and a folder. It imports nothing of this project.
"""

import os
import shutil
import sys
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}


def main(picture):
    import numpy as np
    import timm
    import torch
    import torchvision
    import transformers
    import ultralytics
    from huggingface_hub import hf_hub_download
    from PIL import Image
    from timm.utils.onnx import onnx_export

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    image, zeros = Image.open(picture).convert("RGB"), torch.zeros(2, 3, 224, 224)

    def place(name, scores, repo=None, *files):
        Path(name).mkdir()
        np.save(f"{name}/scores.npy", np.ravel(scores))
        for file in files:
            shutil.copy(hf_hub_download(repo, file), name)
        return f"{name}/model.onnx"

    net = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    scores = net(timm.data.create_transform(**timm.data.resolve_model_data_config(net))(image)[None]).softmax(
        1
    )
    file = place("timm", scores, "timm/resnet18.a1_in1k", "config.json")
    onnx_export(net, file, input_size=(3, 224, 224), batch_size=1, dynamic_size=True)

    vision = torchvision.models.resnet18().eval()
    vision.load_state_dict(net.state_dict())
    torch.onnx.export(vision, (zeros,), place("torchvision", scores), dynamic_shapes=({0: "batch"},))
    torch.onnx.export(vision.half(), (zeros[:1].half(),), place("float16", scores), dynamo=False)

    repo = "microsoft/resnet-50"
    net = transformers.AutoModelForImageClassification.from_pretrained(repo).eval()
    scores = net(
        **transformers.AutoImageProcessor.from_pretrained(repo)(image, return_tensors="pt")
    ).logits.softmax(1)
    file = place("transformers", scores, repo, "config.json", "preprocessor_config.json")
    axes = {"pixels": dict(enumerate(["batch_size", "num_channels", "height", "width"]))}
    torch.onnx.export(net, (zeros,), file, dynamo=False, input_names=["pixels"], dynamic_axes=axes)

    # Its weights are random. One pass in training mode scales them, so that the picture matters.
    yolo = ultralytics.YOLO("yolo11n-cls.yaml")
    yolo.model.names = {index: f"it's {index}" for index in range(1000)}
    for layer in yolo.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    yolo.model.train()(torch.rand(8, 3, 4, 8).repeat_interleave(32, 2).repeat_interleave(32, 3))
    exported = yolo.export(format="onnx", imgsz=[128, 256], dynamic=True, simplify=False)
    scores = ultralytics.YOLO(exported, task="classify")(image, imgsz=[128, 256])[0].probs.data
    shutil.move(exported, place("ultralytics", scores))


if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    os.chdir(sys.argv[2])
    os.environ["YOLO_CONFIG_DIR"] = sys.argv[2]
    main(source)
