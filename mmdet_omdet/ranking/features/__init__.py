"""From an entry of a zoo to one feature vector per object. This file needs no torch."""
