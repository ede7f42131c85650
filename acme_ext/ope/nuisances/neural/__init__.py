"""What the estimators that train a network share. Importing any module here loads TensorFlow."""
