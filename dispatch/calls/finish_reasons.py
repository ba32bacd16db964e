"""Whether a model finished its message. SDKs mend half-written JSON, so a cut call can look whole."""

UNFINISHED = "unfinished"  # of a stream that broke off before it gave a reason

# Providers keep adding ways to fail, so it is the good endings that are listed. A stop sequence is a cut.
_COMPLETE = {
    *("stop", "tool_calls", "function_call", "completed"),  # OpenAI and Gemini
    *("tool_use", "end_turn"),  # Anthropic and Bedrock
    *("tool_call", "complete", "eos", "eos_token"),  # frameworks, and servers that copy OpenAI
}


def is_complete(finish_reason: str | None) -> bool:
    """Gemini's SDK spells one `FinishReason.STOP`. With no reason at all there is nothing to go by."""
    return not finish_reason or finish_reason.rpartition(".")[2].lower() in _COMPLETE
