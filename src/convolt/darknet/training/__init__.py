"""Training from files: data sets, augmentation, validation, and the folder of a run."""
