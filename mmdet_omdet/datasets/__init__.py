"""The mmdet data set over the readers, the mixture, and task sampling."""
