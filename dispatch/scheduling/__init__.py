"""When and where a call is advanced. It may delay a call, and can never start one."""
