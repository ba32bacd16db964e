"""What history says about agents, tools and rules."""
