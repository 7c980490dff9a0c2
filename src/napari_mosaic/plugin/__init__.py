"""The napari plugin: reader, writer, samples, layers and widgets."""
