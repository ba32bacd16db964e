"""A call's life: intake, the gate, rounds of review, execution, finishing and recovery."""
