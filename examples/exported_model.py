"""Designs from an exported model, with only NumPy and onnxruntime.

backfold demo
backfold export backfold-demo/model.safetensors -o arm.onnx --proposals 3
python examples/exported_model.py arm.onnx height=0.4 reach=1.5
"""

import json
import sys

import numpy as np
import onnxruntime

path, *pairs = sys.argv[1:]
session = onnxruntime.InferenceSession(path)
metadata = session.get_modelmeta().custom_metadata_map
outputs, parameters, labels = (json.loads(metadata[key]) for key in ("targets", "designs", "labels"))

given = dict(pair.rsplit("=", 1) for pair in pairs)
if given.keys() != set(outputs):
    sys.exit(f"Give NAME=VALUE for each of: {', '.join(outputs)}")

# A label that is a word goes in, and comes out, as its position in the list of labels.
target = [labels[name].index(given[name]) if name in labels else float(given[name]) for name in outputs]
(designs,) = session.run(None, {"targets": np.array([target], dtype=np.float64)})

for design in designs[0].tolist():
    values = zip(parameters, design, strict=True)
    print(json.dumps({name: labels[name][int(value)] if name in labels else value for name, value in values}))
