"""The base of the models that read a client's JSON, with errors that name the field."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainValidator, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import JsonObject, encode, shorten, valid

_COMPLAINTS = {
    "missing": "is required",
    "model_type": "must be a JSON object",
    "list_type": "must be an array",
    "string_type": "must be a string",
    "float_type": "must be a number",
    "bool_type": "must be true or false",
    **dict.fromkeys(("int_type", "greater_than_equal"), "must be a whole number from 1"),
}


def _encoded(value: Any) -> bytes:
    if not isinstance(value, str):
        raise ValueError(_COMPLAINTS["string_type"])
    return encode(value)


def _without_surrogates(value: str) -> str:
    if valid(value) != value:
        raise ValueError("must not hold a lone surrogate")
    return value


# Free text may hold lone surrogates, so it is read into bytes. A label goes into a protobuf string.
Text = Annotated[bytes, PlainValidator(_encoded, json_schema_input_type=str)]
Label = Annotated[str, AfterValidator(_without_surrogates)]


class JsonModel(BaseModel):
    """A null counts as left out."""

    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    @classmethod
    def read(cls, body: Any) -> Self:
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            steps = [*first["loc"], *filter(None, [first.get("ctx", {}).get("field")])]
            if steps and isinstance(steps[-1], int) and first["type"] != "model_type":
                steps.pop()  # A wrong item of a plain list is reported under the list's name.
            place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)[1:]
            complaint = _COMPLAINTS.get(first["type"]) or first["msg"].removeprefix(
                "Value error, "
            ).removeprefix("Input ")
            raise InvalidRequest(
                f"'{place}' {complaint}" if place else f"The request body {complaint}", param=place or None
            ) from error

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        names = [field.alias or name for name, field in cls.model_fields.items()]
        for unknown in body.keys() - names:
            context = {"field": valid(shorten(unknown, 60)), "names": ", ".join(names)}
            raise PydanticCustomError("unknown_field", "is no field here. There are: {names}", context)
        return {name: value for name, value in body.items() if value is not None}

    def given(self) -> JsonObject:
        """The fields that the client set."""
        values = {name: getattr(self, name) for name in self.model_fields_set}
        return {
            name: value.given() if isinstance(value, JsonModel) else value for name, value in values.items()
        }
