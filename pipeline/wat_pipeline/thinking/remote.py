"""A reader that sends the evidence to an OpenAI-compatible server, such as vLLM or Ollama."""

import base64
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import openai
from openai.types.chat import ChatCompletionContentPartParam

from wat_pipeline.errors import ModelError
from wat_pipeline.settings import Settings
from wat_pipeline.thinking.prompt import Prompt
from wat_pipeline.thinking.question import LETTERS

_TIMEOUT = openai.Timeout(300, connect=5)
_CHOICE_TOKENS = 24


class RemoteReader:
    def __init__(self, settings: Settings) -> None:
        url, key = settings.api_url, settings.api_key
        assert url is not None
        self.address = f"{url.host}:{url.port}"  # The whole URL may hold a password.
        self._server = f"The server at {self.address}"
        self._named_model = settings.model
        # Given no key, the client would send this server the user's OPENAI_API_KEY.
        self._key = key.get_secret_value().strip() if key else "no-key"
        self._client = openai.OpenAI(base_url=str(url), api_key=self._key, timeout=_TIMEOUT)

    @cached_property
    def model(self) -> str:
        """The named model, or else the server's only one."""
        if self._named_model:
            return self._named_model
        served = self.served_models()
        if len(served) != 1:
            raise ModelError(f"{self._server} has {len(served)} models. Name one with the model setting.")
        return served[0]

    def served_models(self) -> list[str]:
        with self._errors():
            return [model.id for model in self._client.models.list()]

    def reply(self, prompt: Prompt, max_tokens: int) -> Generator[str]:
        finished = False
        with (
            self._errors(),
            self._client.chat.completions.create(
                model=self.model,
                messages=[{"role": "user", "content": [_content(part) for part in prompt]}],
                max_tokens=max_tokens,
                temperature=0,
                stream=True,
            ) as chunks,
        ):
            for choice in (choice for chunk in chunks for choice in chunk.choices):
                finished |= choice.finish_reason is not None
                if choice.delta.content:
                    yield choice.delta.content
        if not finished:
            raise ModelError(f"{self._server} did not finish its answer. Check api_url, and the server's log.")

    def choose(self, prompt: Prompt, options: Sequence[str]) -> int:
        reply = "".join(self.reply(prompt, _CHOICE_TOKENS)).strip()
        for index, option in enumerate(options):
            if option.strip(" .").casefold() == reply.strip(".").casefold():
                return index
        # "A" and "I" are also words, so a letter counts only when no word follows it.
        if letter := re.search(rf"\b[{LETTERS[: len(options)]}](?![\w'-]| +\w)", reply):
            return LETTERS.index(letter[0])
        raise ModelError(f"{self._server} chose none of the options. It said {reply!r}.")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except Exception as error:  # Mid-stream, the client lets its transport's errors through.
            cause = " ".join(str(error).replace(self._key, "***").split())[:300].rstrip(".")
            raise ModelError(f"{self._server} failed: {cause}.") from None


def _content(part: str | bytes) -> ChatCompletionContentPartParam:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(part).decode()}"},
    }
