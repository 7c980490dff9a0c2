name: napari-mosaic
# napari names a dock after the display name in its menu and after the name in its API. If the two
# differed, a widget could be open twice.
display_name: napari-mosaic
categories: [Image Processing, IO, Simulation]
contributions:
  commands:
    - id: napari-mosaic.read
      python_name: napari_mosaic.plugin.reader:napari_get_reader
      title: Open a mosaic acquisition
    - id: napari-mosaic.write
      python_name: napari_mosaic.plugin.writer:write_layers
      title: Save a mosaic acquisition and its result
    - id: napari-mosaic.restore
      python_name: napari_mosaic.plugin.widgets.restore:RestoreWidget
      title: Restore and inspect a mosaic
    - id: napari-mosaic.simulate
      python_name: napari_mosaic.plugin.widgets.simulate:SimulateWidget
      title: Simulate a mosaic
    - id: napari-mosaic.designer
      python_name: napari_mosaic.plugin.widgets.designer:DesignerWidget
      title: Design a tiling
    - id: napari-mosaic.recording
      python_name: napari_mosaic.plugin.widgets.recording:RecordingWidget
      title: Restore a recording
    - id: napari-mosaic.standard_sample
      python_name: napari_mosaic.plugin.samples:standard_sample
      title: Open the standard sample
    - id: napari-mosaic.bench_sample
      python_name: napari_mosaic.plugin.samples:bench_sample
      title: Open the bench sample
    - id: napari-mosaic.trial_sample
      python_name: napari_mosaic.plugin.samples:trial_sample
      title: Open the trial sample
    - id: napari-mosaic.dense_sample
      python_name: napari_mosaic.plugin.samples:dense_sample
      title: Open the dense sample
    - id: napari-mosaic.gated_sample
      python_name: napari_mosaic.plugin.samples:gated_sample
      title: Open the gated sample

  readers:
    - command: napari-mosaic.read
      accepts_directories: true
      filename_patterns:
        [
          "*.mosaic", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.stk", "*.fits", "*.fit", "*.fts",
          "*.fz", "*.spe", "*.sif", "*.h5", "*.hdf5", "*.hdf", "*.nxs", "*.npy", "*.npz",
          "*.mat", "*.pgm", "*.png", "*.bmp", "*.cine", "*.seq", "*.raw", "*.bin", "*.csv",
          "*.tsv", "*.xlsx",
        ]

  writers:
    - command: napari-mosaic.write
      display_name: acquisition and result
      layer_types: ["image*", "points*", "vectors*", "shapes*", "labels*"]
      filename_extensions: [".mosaic"]

  widgets:
    - command: napari-mosaic.restore
      display_name: Restore
      tabify: true
    - command: napari-mosaic.simulate
      display_name: Simulate
      tabify: true
    - command: napari-mosaic.designer
      display_name: Tiling designer
      tabify: true
    - command: napari-mosaic.recording
      display_name: Recording
      tabify: true

  sample_data:
    - command: napari-mosaic.standard_sample
      key: standard
      display_name: Standard setting (81 shots, truth known)
    - command: napari-mosaic.bench_sample
      key: bench
      display_name: Bench frames (12 bits, a stray reflection)
    - command: napari-mosaic.trial_sample
      key: trial
      display_name: Field trial (a bar chart and panels to measure)
    - command: napari-mosaic.dense_sample
      key: dense
      display_name: Dense scan (1024 thumbnails)
    - command: napari-mosaic.gated_sample
      key: gated
      display_name: Range gates (a yard in 3-D)
