"""Where rows live, and how a frame becomes a table of numbers and codes."""
