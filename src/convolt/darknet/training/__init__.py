"""Training a classifier: data sets, augmentation, and the loop."""
