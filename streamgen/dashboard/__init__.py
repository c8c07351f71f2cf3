"""Results on a web page: live, or as a self-contained report. It reads nothing but results."""
