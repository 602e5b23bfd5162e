"""What sets each group or clump, here a *finding*, apart from the other rows."""
