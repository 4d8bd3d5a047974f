name: napari-basins
display_name: Basins
categories: [Segmentation, Annotation, Measurement]
contributions:
  commands:
    - id: napari-basins.segment
      title: Segment an image
      python_name: napari_basins.plugin.widgets.docks:SegmentDock
    - id: napari-basins.basins
      title: Find basins
      python_name: napari_basins.plugin.widgets.docks:BasinsDock
    - id: napari-basins.group
      title: Group basins
      python_name: napari_basins.plugin.widgets.docks:GroupDock
    - id: napari-basins.count
      title: Choose the count
      python_name: napari_basins.plugin.widgets.docks:CountDock
    - id: napari-basins.curve
      title: Assessment curve
      python_name: napari_basins.plugin.widgets.docks:CurveDock
    - id: napari-basins.annotate
      title: Correct labels
      python_name: napari_basins.plugin.widgets.docks:AnnotateDock
    - id: napari-basins.compare
      title: Compare with ground truth
      python_name: napari_basins.plugin.widgets.docks:CompareDock
    - id: napari-basins.read_workspace
      title: Open a workspace
      python_name: napari_basins.plugin.contributions.workspace:get_reader
    - id: napari-basins.write_workspace
      title: Save a workspace
      python_name: napari_basins.plugin.contributions.workspace:write_workspace
    - id: napari-basins.sample_tissue
      title: Stained tissue (RGB)
      python_name: napari_basins.samples:load_tissue
    - id: napari-basins.sample_coins
      title: Coins (grey)
      python_name: napari_basins.samples:load_coins
    - id: napari-basins.sample_nuclei
      title: Nuclei (3D, generated)
      python_name: napari_basins.samples:generate_nuclei
    - id: napari-basins.sample_cells
      title: Cells (3 channels, generated)
      python_name: napari_basins.samples:generate_cells
    - id: napari-basins.sample_time_lapse
      title: Time-lapse (generated)
      python_name: napari_basins.samples:generate_time_lapse
    - id: napari-basins.sample_ct
      title: CT with a lesion (generated)
      python_name: napari_basins.samples:generate_ct
    - id: napari-basins.read
      title: Read an image with its geometry
      python_name: napari_basins.plugin.contributions.reader:get_reader
    - id: napari-basins.write_labels
      title: Write labels with their geometry
      python_name: napari_basins.plugin.contributions.writer:write_layer
  readers:
    - command: napari-basins.read
      accepts_directories: true
      filename_patterns: [
        "*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.dicom", "*.ima",
        "*.ome.tif", "*.ome.tiff", "*.ome.btf", "*.ome.tf2", "*.ome.tf8", "*.svs", "*.ndpi", "*.qptiff",
        "*.czi", "*.nd2", "*.lif", "*.mrc", "*.mrcs", "*.rec", "*.map", "*.h5", "*.hdf5", "*.hdf",
        "*.roi", "*rois.zip", "*oi?et*.zip",
        # DICOM without a suffix, such as IM000001 or a UID. napari puts suffixes in lower case.
        "*[!a-z][!a-z]",
      ]
    - command: napari-basins.read_workspace
      filename_patterns: ["*.basins"]
  writers:
    - command: napari-basins.write_workspace
      display_name: workspace
      layer_types: [image*, labels*]
      filename_extensions: [.basins]
    - command: napari-basins.write_labels
      display_name: labels with geometry
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii, .nrrd, .seg.nrrd, .mha, .zip]
  widgets:
    - {command: napari-basins.segment, display_name: Segment}
    - {command: napari-basins.annotate, display_name: Annotate}
    - {command: napari-basins.compare, display_name: Compare}
    - {command: napari-basins.basins, display_name: Basins}
    - {command: napari-basins.group, display_name: Group}
    - {command: napari-basins.count, display_name: Count}
    - {command: napari-basins.curve, display_name: Curve}
  sample_data:
    - {command: napari-basins.sample_tissue, key: tissue, display_name: "Stained tissue (RGB)"}
    - {command: napari-basins.sample_coins, key: coins, display_name: "Coins (grey)"}
    - {command: napari-basins.sample_nuclei, key: nuclei, display_name: "Nuclei (3D, generated)"}
    - {command: napari-basins.sample_cells, key: cells, display_name: "Cells (3 channels, generated)"}
    - {command: napari-basins.sample_time_lapse, key: time_lapse, display_name: "Time-lapse (generated)"}
    - {command: napari-basins.sample_ct, key: ct, display_name: "CT with a lesion (generated)"}
  menus:
    napari/layers/segment:
      - command: napari-basins.segment
      - command: napari-basins.basins
      - command: napari-basins.group
      - command: napari-basins.count
      - command: napari-basins.curve
    napari/layers/annotate:
      - command: napari-basins.annotate
    napari/layers/measure:
      - command: napari-basins.compare
