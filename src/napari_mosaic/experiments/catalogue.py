"""The experiments' names, in the papers' order. Imports nothing, so listing them is instant."""

EXPERIMENTS = {
    "2012-tables1-2": "Turbulence: the spread of the radii and the centres",
    "2012-fig2": "The effect of β",
    "2012-fig3": "The effect of the radius",
    "2012-fig4": "Convergence of the domes",
    "2012-tables4-5": "Accuracy at four noise levels",
    "2012-figs5-8": "Restorations at four noise levels",
    "2014-fig1": "A scene, one shot, and the maximum over shots",
    "2014-fig2": "Square against hexagonal tiling",
    "2014-fig3": "The dome optimisers, from near and far starts",
    "2014-table1": "Accuracy with a hexagonal tiling and BFGS",
    "2014-fig4": "Restorations with a hexagonal tiling and BFGS",
}
