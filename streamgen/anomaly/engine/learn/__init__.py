"""Learning the event that was just judged. `event` calls the other modules in turn."""
