class HookError(Exception):
    """Why a call may not run, or a command cannot be done. The message is for a person or a model."""
