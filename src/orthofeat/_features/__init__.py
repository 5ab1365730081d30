"""OrthogonalFeatures: terms of fitted columns, compiled to a program."""
