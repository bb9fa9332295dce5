"""The fitted table model: predictions, uncertainty, explanations and its file. It imports no scikit-learn."""
