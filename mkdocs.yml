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
  - Start here:
      - Getting started: index.md
      - Worked examples: examples.md
  - Train:
      - The command: command.md
      - Reading tables: tables.md
      - Error estimates: validation.md
      - Intervals, constraints and thresholds: decisions.md
      - Explanations, reports and plots: explaining.md
  - Ship:
      - Saving and shipping: model-files.md
      - Drift and strange rows: monitoring.md
  - Particular jobs:
      - Counts, amounts and tariffs: pricing.md
      - Forecasting: forecasting.md
      - Learning from a stream: streams.md
      - Large files, clusters and GPUs: large-data.md
      - Drawing a table: neighbors.md
  - The models:
      - AutoELM: auto.md
      - The additive model: additive.md
      - The ELM: elm.md
      - Other variants: variants.md
  - The papers' methods:
      - Markov sampling: markov.md
      - Spectral regression: spectral.md
  - Reference:
      - API reference: reference.md
      - Benchmarks: benchmarks.md
      - The format of a model file: file-format.md
      - Architecture: architecture.md
