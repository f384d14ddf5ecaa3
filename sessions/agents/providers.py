"""The model APIs that the gateway passes inference calls to."""

from dataclasses import dataclass

from sessions.wire.places import GATEWAY


@dataclass(frozen=True)
class Provider:
    name: str
    label: str
    key_variable: str
    url_variable: str
    """The server's setting, which is also the variable that the provider's own SDK reads."""
    calls: str
    """A pattern for the method and path of each call that is passed on."""
    key_header: str
    key_prefix: str = ""
    path_prefix: str = ""

    @property
    def gateway_path(self) -> str:
        return f"/{self.name}{self.path_prefix}"

    @property
    def gateway_url(self) -> str:
        return GATEWAY + self.gateway_path


OPENAI = Provider(
    "openai",
    "OpenAI",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    calls=r"POST /responses(/compact)?|POST /chat/completions|GET /models",
    key_header="authorization",
    key_prefix="Bearer ",
    path_prefix="/v1",
)
ANTHROPIC = Provider(
    "anthropic",
    "Anthropic",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    calls=r"POST /v1/messages(/count_tokens)?|GET /v1/models",
    key_header="x-api-key",
)
GOOGLE = Provider(
    "google",
    "Gemini",
    "GEMINI_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
    calls=r"POST /v1beta/models/\w[\w.-]*:(generateContent|streamGenerateContent|countTokens)"
    r"|GET /v1beta/models",
    key_header="x-goog-api-key",
)
PROVIDERS = {provider.name: provider for provider in (OPENAI, ANTHROPIC, GOOGLE)}


def no_key_message(providers: list[Provider]) -> str:
    labels = " or ".join(provider.label for provider in providers)
    variables = " or ".join(provider.key_variable for provider in providers)
    return (
        f"No model key is set. Add your {labels} key in Settings or under Admin > Credentials, "
        f"or start Crabfleet with {variables}."
    )
