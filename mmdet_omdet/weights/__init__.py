"""Safe loading, atomic saving and downloads."""
