"""Fitting the importance model to labelled incidents, and scoring it on those it has not met."""
