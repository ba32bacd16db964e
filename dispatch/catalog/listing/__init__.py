"""A schema as a model is shown it. It only guides the model: the real one, which may allow less, judges."""
