extends: common.yaml
name: ort-1.21
packages: [onnxruntime==1.21.0]
