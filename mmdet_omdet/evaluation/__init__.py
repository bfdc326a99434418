"""Average precision per data set, LVIS rules and grounding recall."""
