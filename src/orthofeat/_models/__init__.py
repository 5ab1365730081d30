"""The regressor and the classifier, and the view that explains a fitted model."""
