# For the rules that run a network.
channels:
  - conda-forge
dependencies:
  - python >=3.11
  - diffusers >=0.32
  - imagecodecs >=2024.9
  - numpy >=2.0
  - onnx >=1.17
  - onnxruntime >=1.20
  - openpyxl >=3.1
  - optuna >=4.0
  - pandas >=3.0
  - pillow >=11.3
  - pyarrow >=18
  - pydantic >=2.12,<3
  - pydicom >=3.0,<4
  - pytorch >=2.6
  - pyyaml >=6.0
  - safetensors >=0.5
  - scipy >=1.14
  - sentencepiece >=0.2
  - tensorboard >=2.18
  - tifffile >=2024.8
  - timm >=1.0.15
  - torchvision >=0.21
  - transformers >=5,<6
  - xlrd >=2.0
  - zuko >=1.4,<2
