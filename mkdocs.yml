site_name: deap_policy
theme: readthedocs
hooks: [docs/generation.py]
exclude_docs: |
  generation.py
  __pycache__/
validation: {omitted_files: warn, anchors: warn}
markdown_extensions:
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {heading_level: 3, show_root_heading: true, show_root_full_path: false, show_source: false, members_order: source, merge_init_into_class: true}
nav:
  - index.md
  - tutorial.md
  - Guides:
      - toolbox.md
      - default-search.md
      - algorithms.md
      - sets.md
      - own-operator.md
      - own-algorithm.md
      - environments.md
      - networks.md
      - engines.md
      - compiler.md
      - pixels.md
      - runs.md
      - studies.md
      - checkpoints.md
      - policies.md
      - reports.md
      - scaling.md
  - Measurements:
      - results.md
      - performance.md
  - Reference:
      - reference.md
      - settings.md
      - glossary.md
      - architecture.md
