"""From a model of the zoo and a data set to the config that fine-tunes it, and its runs."""
