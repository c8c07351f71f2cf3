"""What commands do to a pipeline from outside its workers."""
