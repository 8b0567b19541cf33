site_name: elmwood
site_description: Extreme learning machines for Python
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            force_inspection: true  # docstrings are completed when a class is imported
            show_source: false
            show_bases: false
            show_root_heading: true
            heading_level: 3
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
nav:
  - Getting started: index.md
  - Which model?: which-model.md
  - Worked examples: examples.md
  - The command: command.md
  - Tables: tables.md
  - Methods:
      - ELM and kernel ELM: elm.md
      - AutoELM: auto.md
      - The additive model: additive.md
      - Markov sampling: markov.md
      - Neighbour embedding: neighbors.md
      - Spectral regression: spectral.md
      - Other variants: variants.md
  - Explanations and reports: explaining.md
  - Intervals, quantiles, constraints and thresholds: decisions.md
  - Counts, amounts and tariffs: pricing.md
  - Error estimates: validation.md
  - Forecasting: forecasting.md
  - Streams that drift: drift.md
  - Large data: large-data.md
  - Model files and ONNX: model-files.md
  - Pictures: plots.md
  - Benchmarks: benchmarks.md
  - The benchmarks' data: data.md
  - From hpelm or scikit-elm: migrating.md
  - Architecture: architecture.md
  - API reference: reference.md
