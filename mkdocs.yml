site_name: convolt
site_dir: build/site
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Python reference: python.md
  - Layouts: layouts.md
  - Commands: commands.md
  - Training: training.md
  - Long runs and clusters: long-runs.md
  - GPU: gpu.md
  - Front ends:
      - ONNX: networks.md
      - Darknet: darknet.md
      - PyTorch: torch.md
      - TensorFlow 1: tf1.md
      - Paddle: paddle.md
      - C: c-interface.md
  - Accuracy and limits: promises.md
  - Performance: performance.md
  - Architecture: architecture.md
  - Contributing: contributing.md
