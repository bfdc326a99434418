"""From a path to a data set with splits for training and evaluation."""
