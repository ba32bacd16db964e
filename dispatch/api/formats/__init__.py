"""The providers' wire formats. Callers name theirs: two of them cannot be told apart by shape."""

from dispatch.api.formats.anthropic import Anthropic
from dispatch.api.formats.base import Answer, Format, Malformed, ProposedCall
from dispatch.api.formats.bedrock import Bedrock
from dispatch.api.formats.gemini import Gemini
from dispatch.api.formats.mcp import Mcp
from dispatch.api.formats.openai_chat import OpenAIChat
from dispatch.api.formats.openai_responses import OpenAIResponses

__all__ = ["FORMATS", "Answer", "Format", "Malformed", "ProposedCall"]

FORMATS: dict[str, Format] = {
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "bedrock": Bedrock(),
    "mcp": Mcp(),
}
