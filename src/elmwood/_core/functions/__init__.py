"""What a fitted function must offer, and how its outputs are shared among columns."""
