"""An OmDet that starts from a trained open-vocabulary detector, OWL-ViT or OWLv2."""
