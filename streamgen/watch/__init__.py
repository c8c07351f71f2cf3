"""The transport in one process: a source, the operator, a store in a folder, and its readers."""
