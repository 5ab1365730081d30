"""Drop-in replacements for functions of ``numpy.polynomial`` and transformers of scikit-learn."""
