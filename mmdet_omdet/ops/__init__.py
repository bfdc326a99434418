"""RoI pooling, the speed rewrites, and mmcv's compiled ops where they are absent."""
