"""Problems: the incidents, of any keys, that have one cause."""
