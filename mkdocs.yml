# The manual is built by Zensical, with `make docs`.
site_name: tsvr
site_description: Thin satellite observations for data assimilation
strict: true
use_directory_urls: false  # so that the built pages can be read straight from disk
exclude_docs: |
  *.py
  __pycache__/

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false  # otherwise fetched from another host
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs

markdown_extensions:
  - docs.generate
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

extra_css:
  - style.css

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false  # types stand in the signatures, and parameters may be described together
            docstring_section_style: list
            extensions: [docs/docstrings.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
  - How to:
      - Thin:
          - how-to/thin.md
          - how-to/forecast.md
          - how-to/notebooks.md
          - how-to/profiles.md
      - Judge the result:
          - how-to/compare.md
          - how-to/plot.md
      - Run it every day:
          - how-to/cycle.md
          - how-to/radiances.md
          - how-to/ensemble.md
          - how-to/replay.md
          - how-to/daemon.md
          - how-to/wis2.md
          - how-to/monitoring.md
          - how-to/clusters.md
      - Identify a system:
          - how-to/identification.md
          - how-to/selection.md
  - Method:
      - method/method.md
      - method/baselines.md
      - method/identification-search.md
      - method/architecture.md
  - Results:
      - results/accuracy.md
      - results/speed.md
      - results/paper.md
      - results/identification-results.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - Input:
          - reference/input.md
          - reference/containers.md
          - reference/tables.md
          - reference/times.md
      - reference/output.md
      - reference/windows.md
      - reference/models.md
      - reference/simulator.md
      - reference/kernels.md
      - Python:
          - reference/python/thinning.md
          - reference/python/stream.md
          - reference/python/identification.md
          - reference/python/kernelcore.md
