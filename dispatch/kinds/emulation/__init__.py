"""Mock tools whose results a model invents, after ToolEmu (Ruan and others, 2023)."""
