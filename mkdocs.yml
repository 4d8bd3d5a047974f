site_name: napari-basins
exclude_docs: "*.py"
validation:
  anchors: warn
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Jobs:
      - Stained tissue: tissue.md
      - Teaching classes: teaching.md
      - Nuclei: nuclei.md
      - Cells in 3D: cells.md
      - Marker intensity for each cell: plates.md
      - A time-lapse: time-lapse.md
      - A lesion in CT: lesion.md
      - A training set: training-set.md
      - Large images: large.md
  - Teaching:
      - Classes from strokes: teaching.md
      - Review and boundaries: review.md
  - Reference:
      - The panel: widgets.md
      - Recipes: recipes.md
      - Python: api.md
      - Command line: cli.md
      - File formats: formats.md
      - Methods: methods.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
  - Contributing: contributing.md
