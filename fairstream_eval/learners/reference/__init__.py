"""Fair stream learners to compare with, as river classifiers."""
