"""What the page shows, kept from results and incidents in bounded memory."""
