"""The Tiling designer and the HTML report."""

from dataclasses import replace
from functools import partial

from benchmarks import inputs
from benchmarks.harness import Row, case, measure


@case("Widgets", display=True)
def tiling_designer(folder):
    import napari
    import numpy as np

    from napari_mosaic.analysis.fewest_shots import fewest_shots
    from napari_mosaic.analysis.tiling_plan import TilingPlan
    from napari_mosaic.plugin.placement import Placement
    from napari_mosaic.plugin.plan_layers import PlanLayers

    viewer = napari.Viewer()
    drawing = PlanLayers(viewer)

    def redraw(plan):
        drawing.draw(replace(plan), Placement(), coverage=True, rings=True)

    for side, count in (256, 9), (2850, 100):
        viewer.add_image(np.zeros((side, side), np.uint8))
        plan = TilingPlan((side, side), "hexagonal", count, count, 16.2, -16)
        label = f"Redraw a plan of {plan.shots:,} shots on {side}×{side}"
        yield Row(label, measure(partial(redraw, plan)))
        label = f"Find the fewest shots for {side}×{side}"
        yield Row(label, measure(partial(fewest_shots, plan), repeats=3))
    viewer.close()


@case("Files")
def html_report(folder):
    import napari_mosaic as nm
    from napari_mosaic.io.report import write_report

    dense = inputs.simulated(800, 100, radius=4.6, thumbnail=32)
    for acquisition in inputs.standard(), dense:
        write = partial(write_report, folder / "report.html", acquisition, nm.restore(acquisition))
        yield Row(f"Write the report of {len(acquisition):,} shots", measure(write, repeats=3))
