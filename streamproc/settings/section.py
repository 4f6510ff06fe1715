"""The base classes of every mapping in a configuration."""

import ast
import inspect
import textwrap
from contextlib import suppress
from itertools import pairwise
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, model_validator
from pydantic.fields import FieldInfo


class Section(BaseModel):
    """Unknown keys are errors. The docstrings of a section and its keys are what editors show."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    lone: ClassVar[str | None] = None  # the key that a lone value stands for: `source: 0` is `{uri: 0}`

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else cls.long_form(value)

    @classmethod
    def long_form(cls, value: Any) -> Any:
        """Expand a shorthand, such as the `0` of `source: 0`, into a mapping."""
        return {cls.lone: value} if cls.lone else value

    @classmethod
    def short_forms(cls, properties: dict[str, Any]) -> list[dict[str, Any]]:
        """The JSON Schemas of what `long_form` takes."""
        return [properties[cls.lone]] if cls.lone else []

    @classmethod
    def key_docstrings(cls) -> dict[str, str]:
        """Read from the source when asked for. pydantic would read them at every start, which is slow."""
        docstrings = {}
        for section in reversed(cls.__mro__[: cls.__mro__.index(Section)]):
            with suppress(OSError):  # a section made by `create_model` has no source
                (definition,) = ast.parse(textwrap.dedent(inspect.getsource(section))).body
                for statements in pairwise(ast.iter_child_nodes(definition)):
                    match statements:
                        case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(words))):
                            docstrings[key] = inspect.cleandoc(words)
        return docstrings

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        reference = handler(core_schema)
        schema = handler.resolve_ref_schema(reference)
        for key, words in cls.key_docstrings().items():
            key = cls.model_fields[key].alias or key if key in cls.model_fields else key
            if key in schema.get("properties", ()):
                schema["properties"][key]["description"] = words
        if "properties" in schema and (short := cls.short_forms(schema["properties"])):
            forms = [dict(schema), *short]
            schema.clear()
            schema["anyOf"] = forms
        return reference

    @classmethod
    def written_keys(cls) -> dict[str, FieldInfo]:
        """Its keys as a file has them. A reserved word, such as `for`, is its field's alias."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    def given(self) -> dict[str, Any]:
        """The keys that were written, with their values."""
        return {
            name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set
        }

    def over(self, base: Self) -> Self:
        """A copy of `base`, overridden by the keys that were written in this section."""
        return base.model_copy(update=self.given())


class ListItem(Section):
    """An item of a list that is one of several kinds: `crop: ...`, or just `window`."""

    bare: ClassVar[tuple[str, ...]] = ()  # the kinds that need no value

    @classmethod
    def long_form(cls, value: Any) -> Any:
        return {value: None} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value := cls.long_form(value), dict):
            for kind in (kind for kind in value if value[kind] is None and kind in cls.model_fields):
                if kind not in cls.bare:
                    raise ValueError(f"{kind} needs a value, after a colon or indented beneath it")
                value = value | {kind: {}}
        return value

    @classmethod
    def short_forms(cls, properties: dict[str, Any]) -> list[dict[str, Any]]:
        return [{"enum": list(cls.bare)}]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(given := self.given()) != 1:
            found = " and ".join(given) or "none"
            raise ValueError(
                f"expected one of {', '.join(type(self).model_fields)} after each dash, not {found}"
            )
        return self

    @property
    def kind(self) -> str:
        return next(iter(self.model_fields_set))

    @property
    def settings(self) -> Any:
        return getattr(self, self.kind)


class Switch(Section):
    """A feature that can also be written as just `true` or `false`."""

    lone = "enabled"

    enabled: bool = True

    def over(self, base: Self) -> Self:
        return base.model_copy(update={**self.given(), "enabled": self.enabled})
