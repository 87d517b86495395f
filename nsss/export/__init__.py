"""Converting a model for programs that draw only positive Gaussians."""
