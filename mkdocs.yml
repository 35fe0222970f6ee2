site_name: histinfer
theme: readthedocs
markdown_extensions: [tables]
validation:
  anchors: warn
nav:
  - index.md
  - choosing.md
  - command-line.md
  - python.md
  - from-pyhf.md
  - inputs.md
  - xml.md
  - compare.md
  - outputs.md
  - scans.md
  - long-runs.md
  - methods.md
  - bayes.md
  - papers.md
  - architecture.md
  - benchmarks.md
