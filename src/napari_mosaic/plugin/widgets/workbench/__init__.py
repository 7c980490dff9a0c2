"""The Restore widget: restoring, inspecting, mending, tuning and exporting one acquisition."""
