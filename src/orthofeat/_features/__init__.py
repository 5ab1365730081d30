"""OrthogonalFeatures and the machinery that computes its outputs.

`fitting` fits the columns, `terms` lists the outputs, and `compiler` turns both into a kernel
program, which a `Plan` holds. `matrix` presents a plan and a table to the solvers as a design
matrix.
"""
