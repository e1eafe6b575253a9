extends: common.yaml
name: ort-1.20
packages: [onnxruntime==1.20.0]
