"""What both back ends share above the formulas: the memory layout, and each component's work in a step."""
