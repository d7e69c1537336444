"""Taking out of a session's messages what must not be remembered, before they are written or sent.

A reply may repeat a secret, a private span or a memory that came earlier. To know those again in a
later hook, the session's state holds salted hashes of their words, and never the words.
"""

import json
import os
from contextlib import suppress
from hashlib import blake2s
from typing import Any

from agentmem_hooks import events
from agentmem_hooks.events import Json
from agentmem_kv import echoes, redaction
from agentmem_kv.speakers import users_words

State = dict[str, Any]
_SOURCES, _SECRETS, _CHANGED_FILES = 300, 2000, 100


class Cleaner:
    def __init__(self, state: State) -> None:
        """It keeps what it learns in `state`."""
        self._state, self._salt = state, bytes.fromhex(state.setdefault("salt", os.urandom(16).hex()))
        self._sources: list[tuple[str, str, bool]] = state.setdefault("sources", [])
        self._secrets: list[str] = state.setdefault("secrets", [])
        self._changed: list[str] = state.setdefault("changed", [])

    def note_memories(self, quotation: str) -> None:
        for source in echoes.memories_in(quotation):
            self._note(source)

    def cleaned(self, message: Json) -> Json | None:
        """None if nothing is left to remember."""
        role, text = message["role"], str(message["text"])
        for span in redaction.private_spans(text, to_the_end=role == "user"):
            self._note(echoes.Source.of(span, private=True))
        if role == "tool":
            return self._result(message, text)
        if role == "user":
            text = self._without_secrets(users_words(text))
            self._changed.clear()  # The last turn may have been interrupted, and in another folder.
            self._state["asked"] = self._hashes(echoes.words_of(text))
        else:
            sources, sentences = self._known(), echoes.sentences(self._without_secrets(text))
            text = "".join(self._echo(sentence, sources).rest for sentence in sentences).strip()
            if self._changed and not message.get("interim"):
                message, self._changed[:] = message | {"changed_files": [*dict.fromkeys(self._changed)]}, []
        return message | {"text": text} if text else None

    def _result(self, message: Json, text: str) -> Json | None:
        if echoes.is_quotation(text):
            self.note_memories(text)
            return None
        tool, arguments = message["tool"], message["arguments"]
        if isinstance(arguments, str):
            with suppress(ValueError):
                arguments = json.loads(arguments)
        raw, changed = _spelled(arguments), events.changed_files(tool, arguments)
        self._note_words(redaction.printed_secrets(text, raw))
        if any(map(redaction.holds_only_secrets, changed)):  # Only that it has changed is remembered.
            written = events.change(tool, arguments)
            redaction.redacted(written, found := list[str]())
            self._note_secrets(found or [written.replace("Replaced:", "")])
            text, arguments = "(no output)", {"path": changed[0]}
        arguments = self._arguments(arguments)
        text, spelled = self._without_secrets(text, raw), _spelled(arguments)
        private = [source for source in self._known() if source.private]
        if self._echo(spelled[: echoes.ARGUMENT_CHARS], private).private:
            # The result may repeat what the call took.
            text, spelled = "".join(self._echo(one, private).rest for one in echoes.sentences(text)), "{}"
        elif not text.startswith(("Error", "<tool_use_error")):
            text = events.change(tool, arguments) or text
            self._changed[:] = [*self._changed, *changed][-_CHANGED_FILES:]
        return message | {"text": text, "arguments": spelled}

    def _arguments(self, value: object, name: str = "") -> object:
        if isinstance(value, dict):
            return {key: self._arguments(item, key) for key, item in value.items()}
        if isinstance(value, list):
            # A command may come as its words, and a password is known by the flag before it.
            if all(isinstance(item, str) for item in value):
                self._without_secrets(" ".join(value))
            return [self._arguments(item, name) for item in value]
        if not isinstance(value, str):
            return value
        found = list[str]()
        redaction.redacted(f"{name}: {json.dumps(value[:500], ensure_ascii=False)}", found)
        if value[:500] in found:
            self._note_secrets(found)
            return redaction.REDACTED
        return self._without_secrets(value, "")

    def _without_secrets(self, text: str, arguments: str | None = None) -> str:
        text = redaction.remembered(text, arguments, found := list[str]())
        self._note_secrets(found)
        known = set(self._secrets)
        words = redaction.possible_secrets(text) if known else []
        return redaction.masked(text, (word for word in words if self._hash(word) in known))

    def _note_secrets(self, found: list[str]) -> None:
        self._note_words(redaction.unusual_words("\n".join(found)))

    def _note_words(self, words: list[str]) -> None:
        self._secrets[:] = [*dict.fromkeys([*self._secrets, *map(self._hash, words)])][-_SECRETS:]

    def _note(self, source: echoes.Source) -> None:
        hashed = self._hashes(source.words), self._hashes(source.names), source.private
        if all(hashed[0] != known[0] or hashed[2] > known[2] for known in self._sources):
            # What is private is forgotten last.
            self._sources[:] = sorted([*self._sources, hashed], key=lambda known: known[2])[-_SOURCES:]

    def _known(self) -> list[echoes.Source]:
        return [
            echoes.Source(frozenset(words.split()), frozenset(names.split()), private)
            for words, names, private in self._sources
        ]

    def _echo(self, sentence: str, sources: list[echoes.Source]) -> echoes.Echo:
        if not sources:
            return echoes.Echo(frozenset(), sentence, False)
        return echoes.echo_of(sentence, sources, frozenset(self._state.get("asked", "").split()), self._hash)

    def _hash(self, word: str) -> str:
        return blake2s(word.encode(errors="replace"), digest_size=5, key=self._salt).hexdigest()

    def _hashes(self, words: frozenset[str]) -> str:
        return " ".join(sorted(map(self._hash, words)))


def _spelled(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
