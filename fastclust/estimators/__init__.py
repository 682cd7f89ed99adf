"""The scikit-learn estimators: validate, call one solver, publish attributes."""
