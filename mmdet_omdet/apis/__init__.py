"""What the commands do. The only place where ranking and models meet."""
