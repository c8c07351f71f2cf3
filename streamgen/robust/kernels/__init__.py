"""The compiled parts that the robust models and the detector share."""
