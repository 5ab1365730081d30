"""The jobs that `test_speed.py` times. Each section is a table or a picture in the docs."""

from jobs import (
    drop_ins,
    explaining,
    features,
    frames,
    headline,
    labels,
    models,
    never_slower,
    scripts,
    threads,
)

# The sections that plain `make bench` runs.
HEADLINE = {"by degree": headline.degree_jobs, "headline": headline.jobs}
SECTIONS = {
    **HEADLINE,
    "features": features.main_jobs,
    "shapes": features.shape_jobs,
    "columns": features.column_jobs,
    "threads": threads.jobs,
    "frames": frames.jobs,
    "drop-ins": drop_ins.jobs,
    "scripts": scripts.jobs,
    "never slower": never_slower.jobs,
    "models": models.jobs,
    "ridge by degree": models.degree_jobs,
    "iterated losses": models.iterated_jobs,
    "labels": labels.jobs,
    "explaining": explaining.jobs,
}
