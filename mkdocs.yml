site_name: convolt
site_dir: build/site
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # It reads the source, so the docs build without the compiled core or PyTorch.
          paths: [src]
          options:
            allow_inspection: false
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Start:
      - Getting started: index.md
      - Systems and wheels: platforms.md
      - Commands: commands.md
  - Convolve and filter:
      - Arrays: python.md
      - SciPy's filters: filters.md
      - GPU: gpu.md
      - C: c-interface.md
  - Run a network:
      - ONNX: networks.md
      - ONNX Runtime: onnxruntime.md
      - Darknet: darknet.md
      - Integers: integers.md
  - Train:
      - PyTorch: torch.md
      - Trainer: training.md
      - Detectors: detectors.md
      - Long runs and clusters: long-runs.md
  - Keep an old program running:
      - TensorFlow 1: tf1.md
      - Paddle: paddle.md
  - Know what to expect:
      - Accuracy and limits: promises.md
      - Performance: performance.md
  - API reference:
      - convolt: reference/convolution.md
      - convolt.ndimage, convolt.signal: reference/filters.md
      - convolt.load: reference/network.md
      - convolt.vision: reference/vision.md
      - convolt.train: reference/train.md
      - convolt.darknet: reference/darknet.md
      - convolt.torch: reference/torch.md
      - convolt.kml: reference/kml.md
  - Work on convolt:
      - Architecture: architecture.md
      - Contributing: contributing.md
