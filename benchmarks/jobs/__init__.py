"""The jobs that `test_speed.py` times. Each section is a table or a picture in the docs."""

from jobs import drop_ins, explaining, features, frames, models, sweeps, threads

SECTIONS = {
    "features": features.main_jobs,
    "shapes": features.shape_jobs,
    "columns": features.column_jobs,
    "threads": threads.jobs,
    "frames": frames.jobs,
    "drop-ins": drop_ins.jobs,
    "drop-ins by size": sweeps.size_jobs,
    "models": models.jobs,
    "ridge by degree": sweeps.degree_jobs,
    "explaining": explaining.jobs,
}
