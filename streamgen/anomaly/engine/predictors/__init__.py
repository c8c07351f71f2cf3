"""Each kind of field's predictive distribution."""
