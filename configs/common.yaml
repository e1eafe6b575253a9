# What both sides of the demo share.
runtime: onnxruntime
python: ">=3.10,<3.14" # onnxruntime 1.20 has wheels for these only
models:
  - builtin:inception_v1
  - builtin:inception_v2
  - builtin:squeezenet
  - builtin:resnet50
