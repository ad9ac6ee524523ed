"""Ages for photos and video."""
