"""Log messages: their templates, and what is news in the mix of them."""
