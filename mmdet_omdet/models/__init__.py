"""OmDet: detector, head, MDN block, text encoder, matching and loss."""
