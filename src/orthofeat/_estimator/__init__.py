"""What every estimator shares: scikit-learn's conventions, pickles and lazy output."""
