"""RoI pooling, and mmcv's compiled ops where they are absent."""
