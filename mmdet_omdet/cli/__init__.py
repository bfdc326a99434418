"""One file per command: arguments in, one call, output out."""
