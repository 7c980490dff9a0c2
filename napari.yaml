name: napari-mosaic
display_name: Mosaic
