"""``features="auto"``: a search for terms and their penalties, on a bounded sample."""
