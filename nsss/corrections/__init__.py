"""What training learns about each photo: its pose, its exposure and its white balance."""
