"""OrthogonalFeatures and its parts: table -> mapping -> basis -> products."""
