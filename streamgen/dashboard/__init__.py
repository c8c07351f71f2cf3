"""Results and incidents on a web page: live, or as a self-contained report."""
