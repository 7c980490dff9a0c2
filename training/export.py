"""Write a checkpoint as the package's model: python training/export.py CHECKPOINT.pt [OUT.onnx]"""

import io
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from network import Denoiser
from onnx import helper, numpy_helper

SHIPPED = Path(__file__).parents[1] / "src/napari_mosaic/image/weights/denoiser.onnx"


def export(network: Denoiser, path: Path):
    names = ["planes", "mean", "deviation"]
    torch.onnx.export(
        network.eval(),
        (torch.ones(1, 4, 64, 64),),
        buffer := io.BytesIO(),
        dynamo=False,
        opset_version=17,
        input_names=names[:1],
        output_names=names[1:],
        dynamic_axes={name: {2: "height", 3: "width"} for name in names},
    )
    model = onnx.load_from_string(buffer.getvalue())
    # Half precision halves the file. onnxruntime widens the weights once, as it loads them.
    for weight in model.graph.initializer:
        name, values = weight.name, numpy_helper.to_array(weight)
        weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
        widen = helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, widen)
    onnx.checker.check_model(model)
    onnx.save(model, path)


if __name__ == "__main__":
    trained = Denoiser()
    trained.load_state_dict(torch.load(sys.argv[1], "cpu"))
    export(trained, Path(sys.argv[2]) if len(sys.argv) > 2 else SHIPPED)
