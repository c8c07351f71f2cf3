"""From a record to the events that models see."""
