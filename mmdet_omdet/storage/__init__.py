"""Safe loading, atomic saving, downloads and the disk cache."""
