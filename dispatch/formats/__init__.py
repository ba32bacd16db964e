"""The providers' wire formats. Callers name theirs: two of them cannot be told apart by shape."""

from dispatch.formats.anthropic import Anthropic
from dispatch.formats.base import Answer, Format, Malformed, ProposedCall, Usage
from dispatch.formats.bedrock import Bedrock
from dispatch.formats.gemini import Gemini
from dispatch.formats.mcp import Mcp
from dispatch.formats.openai_chat import OpenAIChat
from dispatch.formats.openai_responses import OpenAIResponses

__all__ = ["FORMATS", "Answer", "Format", "Malformed", "ProposedCall", "Usage"]

FORMATS: dict[str, Format] = {
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "bedrock": Bedrock(),
    "mcp": Mcp(),
}
